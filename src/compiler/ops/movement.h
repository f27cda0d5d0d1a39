#pragma once

#include "compiler/ops/dimensions.h"

/// Operators that pick, repeat and reorder elements by their position alone.
namespace isorun::compiler::ops {

/// Dimension d of the result is dimension order[d] of `x`.
Tensor transpose(Builder& b, const Tensor& x, const std::vector<int64_t>& order);
Tensor move_axis(Builder& b, const Tensor& x, int from, int to);

/// The positions start, start + step, ... along one dimension.
struct Stride {
  Expr start;
  Expr count;
  Expr step = 1;
};

/// What Python's start:end:step selects of `extent` positions, except that going backwards a start before the first
/// position means that one.
Stride python_slice(Builder& b, const Expr& extent, const Expr& start, const Expr& end, const Expr& step);

/// One Stride for each dimension. The caller vouches that they stay in bounds, as for the next three.
Tensor slice(Builder& b, const Tensor& x, const std::vector<Stride>& strides);
Tensor slice_axis(Builder& b, const Tensor& x, int axis, const Stride& stride);
/// The part at `index` along `axis`, without that dimension.
Tensor take(Builder& b, const Tensor& x, int axis, const Expr& index);
Tensor reverse(Builder& b, const Tensor& x, int axis);

Tensor concat(Builder& b, const Tensors& parts, int axis);
/// Joins along a new dimension.
Tensor stack(Builder& b, const Tensors& parts, int axis);
Tensors split(Builder& b, const Tensor& x, int axis, const Exprs& sizes);
Tensor tile(Builder& b, const Tensor& x, const Exprs& repeats);

enum class PadMode : uint8_t {
  Constant,
  Edge,
  Reflect,    ///< Mirrors about the first and last element.
  Symmetric,  ///< Mirrors about the border, so that they repeat.
  Wrap,
};

/// Adds elements before and after each dimension; a negative count removes some. `value` is zero if undefined.
Tensor pad(Builder& b, const Tensor& x, const Exprs& before, const Exprs& after, PadMode mode = PadMode::Constant,
           const Expr& value = {});

/// Between [n, c * block^2, h, w] and [n, c, h * block, w * block]. With `channel_first`, a block's elements are
/// neighbours along the channels; otherwise they lie c apart.
Tensor depth_to_space(Builder& b, const Tensor& x, int64_t block, bool channel_first);
Tensor space_to_depth(Builder& b, const Tensor& x, int64_t block, bool channel_first = false);

}  // namespace isorun::compiler::ops
