// Operators that read, change or fill shapes.
#include <algorithm>

#include "compiler/import/litert/graph_lowering.h"
#include "compiler/import/litert/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/generation.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::litert {
namespace {

Outputs reshape(NodeContext& node) {
  const Tensor& x = node.input(0);
  Exprs requested = to_exprs(node.settings.dimensions);
  if (node.has_input(1) && node.input(1).rank() == 1) {
    requested = node.read_ints(1);
  } else if (requested == Exprs{0}) {
    // Old converters wrote this for a scalar.
    requested.clear();
  }
  return ops::reshape(node.builder, x, ops::resolve_shape(node.builder, x.shape, requested, false));
}

Outputs squeeze(NodeContext& node) {
  const Tensor& x = node.input(0);
  Exprs axes = to_exprs(node.settings.dimensions);
  if (!axes.empty()) return ops::squeeze(node.builder, x, axes);
  const auto is_fixed_one = [](const Expr& size) { return size.as_int() == 1; };
  int64_t spare = x.rank() - std::ssize(node.output_info().shape) - std::ranges::count_if(x.shape, is_fixed_one);
  for (int d = 0; d < x.rank(); ++d) {
    // The declared rank leads one to expect that the first few dynamic sizes go. For one from data, it has the last
    // word.
    const Expr is_one = eq(x.shape[d], 1);
    const bool usual = !x.shape[d].is_constant() && spare-- > 0;
    const bool goes = node.lowering.rank_choices.decide(node.builder, is_one, usual).value_or(usual);
    node.builder.check(goes ? is_one : !is_one, "axis {} has size {} in this run, which would change the rank",
                       {d, x.shape[d]});
    if (goes) axes.emplace_back(d);
  }
  return ops::squeeze(node.builder, x, axes);
}

Outputs expand_dims(NodeContext& node) { return ops::unsqueeze(node.builder, node.input(0), {node.read_int(1)}); }

Tensor list_of(const NodeContext& node, const Exprs& sizes) {
  return node.builder.from_elements(node.output_type(), {sizes.size()}, sizes);
}

Outputs rank(NodeContext& node) { return node.builder.from_elements(DType::I32, {}, {node.input(0).rank()}); }

Shape read_shape(const NodeContext& node, size_t i) { return ops::checked_shape(node.builder, node.read_ints(i)); }

Outputs broadcast_shapes(NodeContext& node) {
  return list_of(node, ops::broadcast_shapes(node.builder, read_shape(node, 0), read_shape(node, 1)));
}

Outputs broadcast_to(NodeContext& node) { return ops::broadcast_to(node.builder, node.input(0), read_shape(node, 1)); }
Outputs fill(NodeContext& node) { return ops::fill(node.builder, read_shape(node, 0), node.scalar(1)); }
Outputs zeros_like(NodeContext& node) { return ops::zeros(node.builder, node.input(0).type, node.input(0).shape); }

Outputs range(NodeContext& node) {
  ops::require_number(node.input(0), "the start");
  ops::require_same_type(node.inputs());
  return ops::range(node.builder, node.scalar(0), node.scalar(1), node.scalar(2));
}

Outputs one_hot(NodeContext& node) {
  const Tensor& indices = node.input(0);
  ops::require_integer(indices, "the indices");
  ops::require_same_type({node.input(2), node.input(3)});
  const Expr depth = ops::checked_shape(node.builder, {node.read_int(1)})[0];
  const int axis = ops::normalize_axis(node.settings.axis, indices.rank() + 1);
  return ops::one_hot(node.builder, indices, depth, axis, node.scalar(3), node.scalar(2), false);
}

/// `x` with the diagonal of its last two dimensions replaced.
Tensor with_diagonal(Builder& b, const Tensor& x, const Tensor& diagonal) {
  ops::require_min_rank(x, 2, "the input");
  ops::require_same_type({x, diagonal});
  const int row = x.rank() - 2;
  const Shape shape = ops::joined(ops::sublist(x.shape, 0, row), {min(x.shape[row], x.shape[row + 1])});
  ops::require_shape(b, diagonal, shape, "the diagonal");
  return b.map(x.shape, [&](const Position& p) {
    const Expr is_on = eq(p[row], p[row + 1]);
    return select(is_on, diagonal.at(ops::erased(p, row), is_on), x.at(p));
  });
}

Outputs diagonal_matrix(NodeContext& node) {
  const Tensor& x = node.input(0);
  ops::require_min_rank(x, 1, "the input");
  return with_diagonal(node.builder, ops::zeros(node.builder, x.type, ops::joined(x.shape, {x.shape.back()})), x);
}

}  // namespace

void add_shape_operators(Registry& registry) {
  using enum Treatment;
  registry.add("RESHAPE", Opaque, reshape);
  registry.add("SQUEEZE", Opaque, squeeze);
  registry.add("EXPAND_DIMS", Opaque, expand_dims);
  registry.add("SHAPE", Opaque, [](NodeContext& node) -> Outputs { return list_of(node, node.input(0).shape); });
  registry.add("RANK", Opaque, rank);
  registry.add("BROADCAST_ARGS", Stored, broadcast_shapes);
  registry.add("BROADCAST_TO", Opaque, broadcast_to);
  registry.add("FILL", Opaque, fill);
  registry.add("ZEROS_LIKE", Opaque, zeros_like);
  registry.add("RANGE", Stored, range);
  registry.add("ONE_HOT", Opaque, one_hot);
  registry.add("MATRIX_DIAG", Opaque, diagonal_matrix);
  registry.add("MATRIX_SET_DIAG", Opaque,
               [](NodeContext& node) -> Outputs { return with_diagonal(node.builder, node.input(0), node.input(1)); });
}

}  // namespace isorun::compiler::import::litert
