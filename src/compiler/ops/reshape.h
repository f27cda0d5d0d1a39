#pragma once

#include "compiler/ops/dimensions.h"

/// Operators that change a shape and keep the row-major order of the elements.
namespace isorun::compiler::ops {

/// The caller vouches that `shape` has as many elements as `x`.
Tensor reshape(Builder& b, const Tensor& x, const Shape& shape);

/// The shape that `requested` stands for, checked to have as many elements as `from`. One size may be -1, and is then
/// inferred. With `zero_copies`, a 0 stands for the size at that place in `from`.
Shape resolve_shape(Builder& b, const Shape& from, const Exprs& requested, bool zero_copies);

/// A matrix whose rows are the dimensions before `axis`.
Tensor flatten(Builder& b, const Tensor& x, int axis);

// `axes` are Index host values, negative from the end.

Tensor squeeze(Builder& b, const Tensor& x, const Exprs& axes);
/// `axes` are places in the result.
Tensor unsqueeze(Builder& b, const Tensor& x, const Exprs& axes);

/// `list` without the items at `axes`, which are normalised.
Exprs without_axes(const Exprs& list, const Exprs& axes);
/// The reverse: `list` with `filler` at each of `axes`, which are normalised places in the result.
Exprs with_axes(const Exprs& list, const Exprs& axes, const Expr& filler);

}  // namespace isorun::compiler::ops
