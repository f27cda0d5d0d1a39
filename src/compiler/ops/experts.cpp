#include "compiler/ops/experts.h"

#include "compiler/ops/indexing.h"
#include "compiler/ops/matmul.h"

namespace isorun::compiler::ops {

ExpertWeights dense_experts(const Tensor& weights, const Tensor& bias) {
  require_rank(weights, 3, "the weights");
  return {weights.shape, [=](const Position& p) { return weights.at(p); }, bias};
}

Tensor multiply_by_experts(Builder& b, const Tensor& x, const ExpertWeights& weights, const Tensor& chosen) {
  require_integer(chosen, "the chosen experts");
  require_rank(chosen, 2, "the chosen experts");
  const bool is_shared = x.rank() == 2;
  require_shape(b, x, joined(sublist(chosen.shape, 0, is_shared ? 1 : 2), {weights.shape[2]}), "the input");
  b.check(gt(weights.shape[0], 0) | eq(chosen.elements(), 0), "there are no experts to choose from");
  const auto expert = [&](const Position& p) { return safe_index(chosen.at({p[0], p[1]}), weights.shape[0]); };
  const Tensor sums = b.contract(
      sum_type(x.type), joined(chosen.shape, {weights.shape[1]}), {weights.shape[2]},
      [&](const Position& p, const Position& k) {
        return Exprs{x.at(joined(sublist(p, 0, is_shared ? 1 : 2), k)), weights.at({expert(p), p[2], k[0]})};
      },
      weights.hints);
  if (!weights.bias.defined()) return sums;
  require_shape(b, weights.bias, sublist(weights.shape, 0, 2), "the bias");
  return b.map(sums.shape,
               [&](const Position& p) { return sums.at(p) + cast(sums.type, weights.bias.at({expert(p), p[2]})); });
}

Tensor mix_experts(Builder& b, const Tensor& results, const Tensor& shares) {
  return b.reduce(ScalarOp::Add, erased(results.shape, 1), {results.shape[1]},
                  [&](const Position& p, const Position& choice) {
                    return results.at({p[0], choice[0], p[1]}) * cast(results.type, shares.at({p[0], choice[0]}));
                  });
}

}  // namespace isorun::compiler::ops
