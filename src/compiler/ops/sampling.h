#pragma once

#include "compiler/ops/resize.h"
#include "compiler/ops/window.h"

/// Operators that read [batch, channels, spatial...] at fractional positions which come from data.
namespace isorun::compiler::ops {

/// What lies outside the input.
enum class Outside : uint8_t { Zeros, Edge, Reflection };

/// Reads `x` at the points of `grid`, [batch, result's spatial shape..., coordinates]. Coordinates come last dimension
/// first, and run from -1 to 1: between the centres of the end elements with `align_corners`, else their outer edges.
Tensor grid_sample(Builder& b, const Tensor& x, const Tensor& grid, Interpolation interpolation, Outside outside,
                   bool align_corners);

/// A grid for grid_sample: the points of a regular one of shape `spatial`, times `matrices`, [batch, rank, rank + 1].
Tensor affine_grid(Builder& b, const Tensor& matrices, const Shape& spatial, bool align_corners);

/// Rectangles of images, each to be cut into `bins` rows and columns.
struct Regions {
  /// [count, 4]: left, top, right and bottom, which `scale` turns into pixels.
  Tensor corners;
  /// [count]: the image of each.
  Tensor samples;
  Shape bins;
  double scale = 1;
};

/// Pools `density` squared interpolated points in each bin, or if that is 0 about one for each pixel. With `takes_max`
/// the result is the greatest weighted pixel rather than the mean. With `half_pixel`, pixel centres lie at halves.
Tensor roi_align(Builder& b, const Tensor& x, const Regions& regions, int64_t density, bool takes_max, bool half_pixel);

/// The greatest pixel of each bin, with corners rounded to whole pixels; 0 for an empty bin.
Tensor roi_max_pool(Builder& b, const Tensor& x, const Regions& regions);

/// [batch, channels * window elements, places...]: each window's elements, moved by `offsets`, [batch, groups * window
/// elements * spatial rank, places...], and weighted by `mask`, which has one factor for each move or is undefined.
Tensor deformed_windows(Builder& b, const Tensor& x, const Window& window, const Tensor& offsets, const Tensor& mask,
                        int64_t groups);

}  // namespace isorun::compiler::ops
