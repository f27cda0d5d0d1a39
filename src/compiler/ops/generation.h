#pragma once

#include "compiler/ops/dimensions.h"

/// Operators whose elements follow mostly from their positions.
namespace isorun::compiler::ops {

/// start, start + step, ... while short of `limit`. The three are elements of one type. Floats are counted as
/// `for_counting` gives them, if that is set, for the last element hangs on how they are rounded.
Tensor range(Builder& b, const Expr& start, const Expr& limit, const Expr& step,
             FunctionRef<Expr(const Expr&)> for_counting = {});

/// `on` where the position along a new dimension `axis`, of size `depth`, is the index, and `off` elsewhere. With
/// `wrap_negative`, negative indices count from the end.
Tensor one_hot(Builder& b, const Tensor& indices, const Expr& depth, int axis, const Expr& off, const Expr& on,
               bool wrap_negative);

/// Zeroes what lies below (for `upper`) or above diagonal number `diagonal`, a host value, of the last two dimensions.
Tensor triangle(Builder& b, const Tensor& x, const Expr& diagonal, bool upper);

}  // namespace isorun::compiler::ops
