// The operators of StableHLO that LiteRT has kernels for. Converters leave them in where no builtin does their work.
#include <algorithm>

#include "compiler/import/litert/graph_lowering.h"
#include "compiler/import/litert/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/folds.h"
#include "compiler/ops/movement.h"

namespace isorun::compiler::import::litert {
namespace {

/// What the operator of that name does to two elements, whether it is StableHLO's or a builtin.
Expr combine_by_name(std::string_view name, const Expr& x, const Expr& y) {
  const std::string_view action = name.substr(name.rfind('_') + 1);
  const bool is_bool = x.type() == DType::Bool;
  if (action == "ADD") return is_bool ? x | y : x + y;
  if (action == "MUL" || action == "MULTIPLY") return is_bool ? x & y : x * y;
  if (action == "MAXIMUM") return is_bool ? x | y : max(x, y);
  if (action == "MINIMUM") return is_bool ? x & y : min(x, y);
  if (action == "AND" && !is_float(x.type())) return x & y;
  if (action == "OR" && !is_float(x.type())) return x | y;
  if (name == "STABLEHLO_SHIFT_LEFT" && is_integer(x.type())) return x << y;
  user_error("{} cannot combine elements of {}", name, to_string(x.type()));
}

/// The node's subgraph, as a function of two elements.
auto combiner_of(const NodeContext& node) {
  return [&body = node.lowering.subgraph(node.settings.subgraphs[0])](const Exprs& first, const Exprs& second) {
    if (body.inputs.size() != 2 || body.outputs.size() != 1)
      user_error("its body must take two elements, and give one");
    std::map<TensorIndex, Expr> known{{body.inputs[0], first[0]}, {body.inputs[1], second[0]}};
    const auto find = [&](TensorIndex index) {
      if (!known.contains(index)) user_error("its body uses more than its two elements");
      return known[index];
    };
    for (const Node& step : body.nodes) {
      if (step.inputs.size() != 2 || step.outputs.size() != 1 || step.settings.activation != Activation::None) {
        user_error("its body cannot use {}", step.op_type);
      }
      known[step.outputs[0]] = combine_by_name(step.op_type, find(step.inputs[0]), find(step.inputs[1]));
    }
    return Exprs{find(body.outputs[0])};
  };
}

const Ints& option_list(const NodeContext& node, size_t i) {
  if (i >= node.settings.lists.size()) user_error("its options are missing");
  return node.settings.lists[i];
}

/// List `i` with `count` items; as many of `otherwise` if it is empty.
Exprs option_sizes(const NodeContext& node, size_t i, size_t count, int64_t otherwise) {
  const Ints& list = option_list(node, i);
  const auto is_huge = [](int64_t value) { return value < -kMaxExtent || value > kMaxExtent; };
  if (!list.empty() && (list.size() != count || std::ranges::any_of(list, is_huge)))
    user_error("its option [{}] does not fit the input", join(list, ","));
  return list.empty() ? Exprs(count, otherwise) : to_exprs(list);
}

ops::SliceLayout slice_layout(const NodeContext& node) {
  const auto dimensions = [&](size_t i, int rank) {
    const Ints& list = option_list(node, i);
    for (const int64_t d : list) {
      if (d < 0 || d >= rank || std::ranges::count(list, d) != 1)
        user_error("its option [{}] must hold distinct dimensions below {}", join(list, ","), rank);
    }
    return ops::Dimensions(list.begin(), list.end());
  };
  const int rank = node.input(0).rank();
  const int index_rank = node.input(1).rank();
  return {.window = dimensions(0, rank + index_rank),
          .collapsed = dimensions(1, rank),
          .indexed = dimensions(2, rank),
          .index_vector = ops::normalize_axis(node.settings.index_vector, index_rank + 1)};
}

Outputs gather_slices(NodeContext& node) {
  return ops::gather_slices(node.builder, node.input(0), node.input(1), slice_layout(node),
                            option_sizes(node, 3, node.input(0).rank(), 1));
}

Outputs scatter_slices(NodeContext& node) {
  return ops::scatter_slices(node.builder, {node.input(0)}, node.input(1), {node.input(2)}, slice_layout(node),
                             combiner_of(node), node.settings.has_unique_indices);
}

Outputs pad_with_gaps(NodeContext& node) {
  const Tensor& x = node.input(0);
  ops::require_same_type({x, node.input(1)});
  const auto sizes = [&](size_t i) { return option_sizes(node, i, x.rank(), 0); };
  return ops::pad(node.builder, ops::dilate(node.builder, x, sizes(2), node.scalar(1)), sizes(0), sizes(1),
                  ops::PadMode::Constant, node.scalar(1));
}

Outputs reduce_window(NodeContext& node) {
  const Tensor& x = node.input(0);
  ops::require_same_type({x, node.input(1)});
  const auto sizes = [&](size_t i) { return option_sizes(node, i, x.rank(), 1); };
  const Exprs padding = option_sizes(node, 4, 2 * x.shape.size(), 0);
  ops::Window window;
  Exprs gaps;
  for (size_t d = 0; d < x.shape.size(); ++d) {
    window.axes.push_back({sizes(0)[d], ops::fixed(sizes(1)[d], "a stride"), ops::fixed(sizes(3)[d], "a dilation"),
                           padding[2 * d], padding[2 * d + 1]});
    gaps.push_back(sizes(2)[d] - 1);
  }
  return ops::fold_each_window(node.builder, {ops::dilate(node.builder, x, gaps, node.scalar(1))}, window,
                               {node.scalar(1)}, combiner_of(node));
}

Outputs combine_inputs(NodeContext& node) {
  return ops::binary(node.builder, node.input(0), node.input(1),
                     [&](const Expr& x, const Expr& y) { return combine_by_name(node.op_type(), x, y); });
}

}  // namespace

void add_stablehlo_operators(Registry& registry) {
  using enum Treatment;
  for (const std::string_view name : {"STABLEHLO_ADD", "STABLEHLO_AND", "STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM",
                                      "STABLEHLO_MULTIPLY", "STABLEHLO_SHIFT_LEFT"}) {
    registry.add(name, Stored, combine_inputs);
  }
  registry.add("STABLEHLO_GATHER", Opaque, gather_slices);
  registry.add("STABLEHLO_PAD", Opaque, pad_with_gaps);
  registry.add("STABLEHLO_REDUCE_WINDOW", Stored, reduce_window);
  registry.add("STABLEHLO_SCATTER", Stored, scatter_slices);
}

}  // namespace isorun::compiler::import::litert
