#include <algorithm>

#include "compiler/import/onnx/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::onnx {
namespace {

Exprs required_ints(const NodeContext& node, size_t input, std::string_view attribute) {
  std::optional<Exprs> values = node.ints_from(input, attribute);
  return values ? std::move(*values) : node.read_ints(input);
}

Outputs identity(NodeContext& node) { return node.value(0); }

Outputs shape(NodeContext& node) {
  const Tensor& x = node.input(0);
  const auto bound = [&](std::string_view name, int fallback) {
    const int64_t place = node.integer(name, fallback);
    return static_cast<int>(std::clamp<int64_t>(place < 0 ? place + x.rank() : place, 0, x.rank()));
  };
  const int start = bound("start", 0);
  const Exprs sizes = ops::sublist(x.shape, start, std::max(start, bound("end", x.rank())));
  return node.builder.from_elements(DType::I64, {sizes.size()}, sizes);
}

Outputs size(NodeContext& node) { return node.builder.from_elements(DType::I64, {}, {node.input(0).elements()}); }

Outputs reshape(NodeContext& node) {
  const Tensor& x = node.input(0);
  const Shape shape =
      ops::resolve_shape(node.builder, x.shape, required_ints(node, 1, "shape"), !node.flag("allowzero"));
  return ops::reshape(node.builder, x, shape);
}

Outputs flatten(NodeContext& node) {
  const Tensor& x = node.input(0);
  return ops::flatten(node.builder, x, node.integer("axis", 1) == x.rank() ? x.rank() : node.axis("axis", 1, x.rank()));
}

/// The dimensions of size 1. The rank cannot wait for the run, so dynamic sizes are settled by the rank that the model
/// declares, the first ones going first; without one they stay.
Exprs unit_axes(NodeContext& node, const Tensor& x) {
  Builder& b = node.builder;
  int spare = x.rank() - node.declared_rank(0).value_or(x.rank());
  for (const Expr& size : x.shape) spare -= ops::proves(b, eq(size, 1)) ? 1 : 0;
  Exprs axes;
  for (int d = 0; d < x.rank(); ++d) {
    const std::optional<bool> is_one = b.decide(eq(x.shape[d], 1));
    if (is_one ? *is_one : spare-- > 0) {
      axes.emplace_back(d);
    } else {
      b.check(ne(x.shape[d], 1),
              "axis {} has size 1 in this run, which would change the rank; fix that size when compiling", {d});
    }
  }
  return axes;
}

Outputs squeeze(NodeContext& node) {
  const Tensor& x = node.input(0);
  const Exprs axes = node.ints_from(1, "axes").value_or(Exprs());
  return ops::squeeze(node.builder, x, axes.empty() ? unit_axes(node, x) : axes);
}

Outputs unsqueeze(NodeContext& node) {
  return ops::unsqueeze(node.builder, node.input(0), required_ints(node, 1, "axes"));
}

Outputs expand(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  const Shape shape = ops::broadcast_shapes(b, x.shape, ops::checked_shape(b, node.read_ints(1)));
  return b.map(shape, [&](const Position& p) { return ops::broadcast_at(b, x, shape, p); });
}

}  // namespace

void add_shape_operators(Registry& registry) {
  registry.add("Identity", 1, identity);
  registry.add("Shape", 1, shape);
  registry.add("Size", 1, size);
  registry.add("Reshape", 1, reshape);
  registry.add("Flatten", 1, flatten);
  registry.add("Squeeze", 1, squeeze);
  registry.add("Unsqueeze", 1, unsqueeze);
  registry.add("Expand", 8, expand);
}

}  // namespace isorun::compiler::import::onnx
