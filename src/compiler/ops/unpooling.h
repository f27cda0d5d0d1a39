#pragma once

#include "compiler/ops/window.h"

/// Operators that put the elements of sliding windows back in their places.
namespace isorun::compiler::ops {

/// Adds `columns`, [batch, channels * window elements, places], into images of shape `spatial`.
Tensor fold_windows(Builder& b, const Tensor& columns, const Shape& spatial, const Window& window);

/// The least shape that pools to that of `x`.
Shape unpooled_shape(const Tensor& x, const Window& window);

/// Zeros of `shape`, with each element of `x` at its row-major offset in `offsets`.
Tensor max_unpool(Builder& b, const Tensor& x, const Tensor& offsets, const Shape& shape);

}  // namespace isorun::compiler::ops
