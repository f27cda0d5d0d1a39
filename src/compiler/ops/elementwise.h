#pragma once

#include "compiler/ops/dimensions.h"

namespace isorun::compiler::ops {

/// The shape that NumPy's rules broadcast two shapes to.
Shape broadcast_shapes(Builder& b, const Shape& first, const Shape& second);

/// Checks that `from` broadcasts to exactly `to`.
void require_broadcastable(Builder& b, const Shape& from, const Shape& to);

/// The position in `from` of the element that broadcasting puts at `position` in `to`.
Position broadcast_position(const Builder& b, const Shape& from, const Shape& to, const Position& position);

inline Expr broadcast_at(const Builder& b, const Tensor& x, const Shape& to, const Position& position) {
  return x.at(broadcast_position(b, x.shape, to, position));
}

/// `x` broadcast to exactly `shape`.
Tensor broadcast_to(Builder& b, const Tensor& x, const Shape& shape);

/// Applies `function` to the elements of `operands`, broadcast together.
Tensor elementwise(Builder& b, const Tensors& operands, FunctionRef<Expr(const Exprs&)> function);
Tensor unary(Builder& b, const Tensor& x, FunctionRef<Expr(const Expr&)> function);
/// `x` and `y` must have one type.
Tensor binary(Builder& b, const Tensor& x, const Tensor& y, FunctionRef<Expr(const Expr&, const Expr&)> function);

/// As `unary`, but a storage-only type is widened first and rounded once at the end.
Tensor unary_widened(Builder& b, const Tensor& x, FunctionRef<Expr(const Expr&)> function);

Tensor convert(Builder& b, const Tensor& x, DType type);
Tensor fill(Builder& b, const Shape& shape, const Expr& value);
inline Tensor zeros(Builder& b, DType type, const Shape& shape) { return fill(b, shape, constant_bits(type, 0)); }

/// `x` in the type that arithmetic on it is done in.
inline Expr widen(const Expr& x) { return cast(compute_type(x.type()), x); }
inline Tensor widen(Builder& b, const Tensor& x) { return convert(b, x, compute_type(x.type)); }

/// `value` in the type of `partner`.
inline Expr like(const Expr& partner, double value) { return constant(partner.type(), value); }

/// `finish` of `op` over any number of operands, which are broadcast and taken from left to right in their compute
/// type.
Tensor fold_operands(Builder& b, ScalarOp op, const Tensors& operands, FunctionRef<Expr(const Expr&)> finish);

/// Fails the run if `divisor` holds integers and one of them is 0.
void check_divisor(Builder& b, const Tensor& divisor);

}  // namespace isorun::compiler::ops
