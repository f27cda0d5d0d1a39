#include "compiler/ops/reduction.h"

#include "compiler/import/onnx/registry.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::onnx {
namespace {

using ops::Reducer;

template <Reducer kReducer>
Outputs reduce(NodeContext& node) {
  const Tensor& x = node.input(0);
  Exprs axes = node.ints_from(1, "axes").value_or(Exprs());
  if (axes.empty() && !node.flag("noop_with_empty_axes")) axes = ops::axis_range(0, x.rank());
  return ops::reduce(node.builder, kReducer, x, axes, node.flag("keepdims", true));
}

template <Reducer kReducer>
Outputs global_pool(NodeContext& node) {
  const Tensor& x = node.input(0);
  ops::require_min_rank(x, 2, "the input");
  return ops::reduce(node.builder, kReducer, x, ops::axis_range(2, x.rank()), true);
}

template <bool kGreatest>
Outputs arg_extreme(NodeContext& node) {
  const int axis = node.axis("axis", 0, node.input(0).rank());
  const Tensor places = ops::arg_extreme(node.builder, node.input(0), axis, kGreatest, node.flag("select_last_index"));
  return node.flag("keepdims", true) ? ops::unsqueeze(node.builder, places, {axis}) : places;
}

Outputs log_cumulative_sum_exp(NodeContext& node) {
  return ops::log_cumulative_sum_exp(node.builder, node.input(0), node.axis("axis", 0, node.input(0).rank()));
}

template <ScalarOp kOp>
Outputs cumulate(NodeContext& node) {
  return ops::cumulate(node.builder, kOp, node.input(0), node.read_int(1), node.flag("exclusive"),
                       node.flag("reverse"));
}

}  // namespace

void add_reduction_operators(Registry& registry) {
  registry.add("ReduceSum", 1, reduce<Reducer::Sum>);
  registry.add("ReduceMean", 1, reduce<Reducer::Mean>);
  registry.add("ReduceProd", 1, reduce<Reducer::Product>);
  registry.add("ReduceMin", 1, reduce<Reducer::Min>);
  registry.add("ReduceMax", 1, reduce<Reducer::Max>);
  registry.add("ReduceL1", 1, reduce<Reducer::L1>);
  registry.add("ReduceL2", 1, reduce<Reducer::L2>);
  registry.add("ReduceSumSquare", 1, reduce<Reducer::SumSquare>);
  registry.add("ReduceLogSum", 1, reduce<Reducer::LogSum>);
  registry.add("ReduceLogSumExp", 1, reduce<Reducer::LogSumExp>);
  registry.add("GlobalAveragePool", 1, global_pool<Reducer::Mean>);
  registry.add("GlobalMaxPool", 1, global_pool<Reducer::Max>);
  registry.add("ArgMax", 1, arg_extreme<true>);
  registry.add("ArgMin", 1, arg_extreme<false>);
  registry.add("CumSum", 11, cumulate<ScalarOp::Add>);
  registry.add("CumProd", 26, cumulate<ScalarOp::Mul>);
  registry.add("LogCumSumExp", 29, log_cumulative_sum_exp);
}

}  // namespace isorun::compiler::import::onnx
