#include <algorithm>

#include "compiler/import/onnx/alternatives.h"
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

/// `x` without `axes`, and without those dimensions of size 1 that come from `first` on. The model's declared rank
/// leads one to expect that the first `spare` dynamic ones go.
Values squeeze_all(NodeContext& node, const Tensor& x, Exprs axes, int first, int spare) {
  Builder& b = node.builder;
  for (int d = first; d < x.rank(); ++d) {
    const Expr is_one = eq(x.shape[d], 1);
    const bool usual = !b.decide(is_one) && spare-- > 0;
    const std::optional<bool> goes = node.rank_choices().decide(b, is_one, usual);
    if (!goes) {
      return choose(b, {usual ? is_one : !is_one, usual ? !is_one : is_one}, [&](size_t side) {
        return squeeze_all(node, x, usual == (side == 0) ? ops::joined(axes, {d}) : axes, d + 1, spare);
      });
    }
    if (*goes) axes.emplace_back(d);
  }
  return {ops::squeeze(b, x, axes)};
}

Outputs squeeze(NodeContext& node) {
  constexpr int kMostOpenSizes = 8;
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  const Exprs axes = node.ints_from(1, "axes").value_or(Exprs());
  if (!axes.empty()) return ops::squeeze(b, x, axes);
  const auto count = [&](std::optional<bool> is_one) {
    return static_cast<int>(
        std::ranges::count_if(x.shape, [&](const Expr& size) { return b.decide(eq(size, 1)) == is_one; }));
  };
  if (count(std::nullopt) > kMostOpenSizes)
    user_error("more than {} dynamic sizes could be 1; give the axes", kMostOpenSizes);
  return squeeze_all(node, x, {}, 0, x.rank() - node.declared_rank(0).value_or(x.rank()) - count(true));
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
