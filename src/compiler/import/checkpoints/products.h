#pragma once

#include "compiler/import/checkpoints/weights.h"

namespace isorun::compiler::import::checkpoints {

/// F32 `x` in `type`. What is too large for F16 becomes its greatest number.
tensor::Tensor round_activations(tensor::Builder& b, const tensor::Tensor& x, DType type);

/// The products of activations, which are F32, with weights. Their sums are F32 too.
struct Products {
  tensor::Builder& b;
  /// Whether activations are rounded to F16 on their way into a product with a weight that is narrower than F32.
  bool rounds_to_half = false;

  bool rounds_inputs_of(const Weight& weight) const { return rounds_to_half && weight.is_narrow(); }

  /// [..., outputs]: `x`, [..., inputs], times the transpose of `weight`, [outputs, inputs].
  tensor::Tensor multiply(const tensor::Tensor& x, const Weight& weight) const;
  /// The same with the `chosen` of a stack of matrices. The shapes are those of ops::multiply_by_experts.
  tensor::Tensor multiply_by_chosen(const tensor::Tensor& x, const Weight& weights, const tensor::Tensor& chosen) const;
};

}  // namespace isorun::compiler::import::checkpoints
