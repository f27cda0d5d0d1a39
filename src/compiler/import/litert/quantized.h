#pragma once

#include "compiler/import/litert/fixed_point.h"
#include "compiler/import/litert/node_context.h"
#include "compiler/ops/quantization.h"

/// Between stored integers, steps of their scale and real numbers; and the activations that operators end with.
namespace isorun::compiler::import::litert {

/// A stored element less its zero point, as I32.
inline Expr steps_of(const Expr& stored, const Affine& how) { return cast(DType::I32, stored) - how.zero_point; }

/// I32 steps as a stored element, kept within its type and the range of `activation`.
Expr stored_of(const Expr& steps, const Affine& how, Activation activation = Activation::None);
/// The same, kept between two real numbers, which may be infinite.
Expr stored_of(const Expr& steps, const Affine& how, float low, float high);

/// `activation` of a number that is not quantised.
Expr activated(const Expr& x, Activation activation);

/// A float as the nearest I32, with ties away from zero. It saturates well inside I32.
Expr round_away(const Expr& x);

/// The scales and zero points of `info`, in shapes that broadcast to it.
ops::Quantization quantization_of(Builder& b, const TensorInfo& info);

/// Input `i`, dequantised to F32 if it is quantised.
Tensor real_input(const NodeContext& node, size_t i);
/// Real numbers as the node's first output: quantised if that is.
Tensor as_output(const NodeContext& node, const Tensor& real);

/// Applies `function`, which gives the output's steps, to the steps of each element of the first input.
Tensor map_steps(const NodeContext& node, FunctionRef<Expr(const Expr&)> function);

/// A vector of `count` constants of one type.
Tensor tabulate(Builder& b, int count, FunctionRef<Expr(int)> element);

/// As map_steps, for 8 bits, through a table that is made beforehand.
Tensor look_up_steps(const NodeContext& node, FunctionRef<Expr(int32_t)> function);

/// A function of 16-bit numbers: 513 samples, and straight lines between them.
class Curve {
 public:
  /// `Real` is the type that LiteRT computes the samples in, float or double.
  template <typename Real>
  Curve(Builder& b, Real input_scale, int32_t input_zero, Real output_scale, FunctionRef<Real(Real)> function);

  /// Both are I32.
  Expr operator()(const Expr& stored) const;

 private:
  Tensor samples_;
};

/// A real function of the quantised first input, by a table or a Curve.
Tensor look_up(const NodeContext& node, FunctionRef<float(float)> function);

}  // namespace isorun::compiler::import::litert
