#include "compiler/ops/reduction.h"

#include <algorithm>

#include "compiler/import/litert/quantized.h"
#include "compiler/import/litert/registry.h"
#include "compiler/ops/bits.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/selection.h"

namespace isorun::compiler::import::litert {
namespace {

/// An axis may be listed twice, and a scalar has nothing to reduce whatever is listed.
Exprs reduced_axes(const NodeContext& node) {
  const int rank = node.input(0).rank();
  Exprs axes;
  for (const Expr& given : rank == 0 ? Exprs() : node.read_ints(1)) {
    const Expr axis = given.is_constant() ? ops::normalize_axis(*given.as_int(), rank) : given;
    if (std::ranges::count(axes, axis) == 0) axes.push_back(axis);
    // One too many is enough to be refused.
    if (std::ssize(axes) > rank) break;
  }
  return axes;
}

template <ops::Reducer kReducer>
Outputs reduce(NodeContext& node) {
  return ops::reduce(node.builder, kReducer, node.input(0), reduced_axes(node), node.settings.keeps_dimensions);
}

/// `factor` over `count`, an I32, with as many of its bits as stay in range.
Multiplier divided(const Multiplier& factor, const Expr& count) {
  const Expr shift = min(31 - ops::count_leading_zeros(count), 31 + factor.exponent());
  const Expr mantissa = (cast(DType::I64, factor.mantissa) << cast(DType::I64, shift)) / cast(DType::I64, count);
  return {cast(DType::I32, mantissa), factor.exponent() - shift};
}

template <ops::Reducer kReducer>
Outputs sum_or_mean(NodeContext& node) {
  if (!node.is_quantized()) return reduce<kReducer>(node);
  const Tensor& x = node.input(0);
  const Affine in = node.input_affine();
  const Affine out = node.output_affine();
  const ops::Reduction over(node.builder, x.shape, reduced_axes(node));
  Multiplier factor(static_cast<double>(in.scale) / out.scale);
  if (kReducer == ops::Reducer::Mean) factor = divided(factor, cast(DType::I32, max(over.count(), 1)));
  const Tensor sums = over.fold(ScalarOp::Add, [&](const Position& p) { return steps_of(x.at(p), in); });
  const Tensor result = ops::unary(node.builder, sums, [&](const Expr& sum) { return stored_of(factor(sum), out); });
  return node.settings.keeps_dimensions ? result : over.drop_axes(result);
}

template <bool kGreatest>
Outputs arg_extreme(NodeContext& node) {
  const Tensor& x = node.input(0);
  const Tensor places = ops::arg_extreme(node.builder, x, node.axis(1, x.rank()), kGreatest, false);
  return ops::convert(node.builder, places, node.output_type());
}

Outputs cumulative_sum(NodeContext& node) {
  return ops::cumulate(node.builder, ScalarOp::Add, node.input(0), node.read_int(1), node.settings.is_exclusive,
                       node.settings.is_backward);
}

Outputs top_k(NodeContext& node) {
  const Tensor& x = node.input(0);
  const ops::Ranking best = ops::top_k(node.builder, x, ops::normalize_axis(-1, x.rank()), node.read_int(1), true);
  return Tensors{best.values, ops::convert(node.builder, best.places, node.output_type(1))};
}

Outputs unique(NodeContext& node) {
  ops::require_rank(node.input(0), 1, "the input");
  const ops::Distinct found = ops::unique(node.builder, node.input(0), 0, false);
  return Tensors{found.parts, ops::convert(node.builder, found.inverse, node.output_type(1))};
}

Outputs where(NodeContext& node) {
  return ops::move_axis(node.builder, ops::non_zero(node.builder, node.input(0)), 0, 1);
}

}  // namespace

void add_reduction_operators(Registry& registry) {
  using enum Treatment;
  using ops::Reducer;
  registry.add("SUM", Quantized, sum_or_mean<Reducer::Sum>);
  registry.add("MEAN", Quantized, sum_or_mean<Reducer::Mean>);
  registry.add("REDUCE_PROD", Real, reduce<Reducer::Product>);
  registry.add("REDUCE_MAX", Stored, reduce<Reducer::Max>);
  registry.add("REDUCE_MIN", Stored, reduce<Reducer::Min>);
  registry.add("REDUCE_ANY", Stored, reduce<Reducer::Max>);
  registry.add("REDUCE_ALL", Stored, reduce<Reducer::Min>);
  registry.add("ARG_MAX", Stored, arg_extreme<true>);
  registry.add("ARG_MIN", Stored, arg_extreme<false>);
  registry.add("CUMSUM", Real, cumulative_sum);
  registry.add("TOPK_V2", Stored, top_k);
  registry.add("UNIQUE", Stored, unique);
  registry.add("WHERE", Stored, where);
}

}  // namespace isorun::compiler::import::litert
