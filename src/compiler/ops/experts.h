#pragma once

#include <functional>

#include "compiler/ops/dimensions.h"

/// Mixtures of experts: each token is multiplied with the few matrices that are chosen for it.
namespace isorun::compiler::ops {

/// A stack of matrices, which may be quantised.
struct ExpertWeights {
  /// [experts, outputs, inputs]
  Shape shape;
  std::function<Expr(const Position&)> at;
  /// [experts, outputs]; may be undefined.
  Tensor bias;
  ContractionHints hints = {};
};

ExpertWeights dense_experts(const Tensor& weights, const Tensor& bias);

/// [tokens, choices, outputs], in sum_type(x.type). `x` is [tokens, choices, inputs], or [tokens, inputs] where the
/// choices share it. `chosen`, [tokens, choices], holds experts that the caller has checked.
Tensor multiply_by_experts(Builder& b, const Tensor& x, const ExpertWeights& weights, const Tensor& chosen);

/// [tokens, outputs]: the sum over the choices of `results`, each times its element of `shares`.
Tensor mix_experts(Builder& b, const Tensor& results, const Tensor& shares);

}  // namespace isorun::compiler::ops
