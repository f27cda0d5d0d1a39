#pragma once

#include "compiler/ops/window.h"

/// Operators that put the elements of sliding windows back in their places.
namespace isorun::compiler::ops {

/// Adds overlapping windows into a tensor of `shape`, [batch, channels, spatial...], from which their padding is cut.
/// There are `blocks` windows along each dimension. `element` gets a position in the result, an offset in a window,
/// that window's position, and whether they exist; where they do not it must give 0.
Tensor overlap_add(Builder& b, const Shape& shape, const std::vector<WindowAxis>& axes, const Shape& blocks,
                   FunctionRef<Expr(const Position&, const Position&, const Position&, const Expr&)> element);

/// Adds `columns`, [batch, channels * window elements, places], into images of shape `spatial`.
Tensor fold_windows(Builder& b, const Tensor& columns, const Shape& spatial, const Window& window);

/// The least shape that pools to that of `x`.
Shape unpooled_shape(const Tensor& x, const Window& window);

/// Zeros of `shape`, with each element of `x` at its row-major offset in `offsets`.
Tensor max_unpool(Builder& b, const Tensor& x, const Tensor& offsets, const Shape& shape);

}  // namespace isorun::compiler::ops
