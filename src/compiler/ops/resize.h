#pragma once

#include "compiler/ops/dimensions.h"

namespace isorun::compiler::ops {

/// Where in the input an output position o lies.
enum class Coordinates : uint8_t {
  HalfPixel,           ///< (o + 1/2) / scale - 1/2
  HalfPixelSymmetric,  ///< The same, centred when the output's size was rounded down.
  HalfPixelOrZero,     ///< The same, but 0 if there is one output.
  HalfPixelShifted,    ///< (o + 1/2) / scale
  AlignCorners,        ///< The first and last positions of both coincide.
  Asymmetric,          ///< o / scale
  Crop,                ///< The first and last output lie on the ends of a region.
};

enum class Interpolation : uint8_t { Nearest, Linear, Cubic };
enum class NearestRounding : uint8_t { HalfDown, HalfUp, Down, Up, UpIfShrinking };

struct ResizeMethod {
  Interpolation interpolation = Interpolation::Nearest;
  Coordinates coordinates = Coordinates::HalfPixel;
  NearestRounding rounding = NearestRounding::HalfDown;
  double cubic_coefficient = -0.75;
  /// Neighbours outside the input get no weight; otherwise they repeat its edge.
  bool exclude_outside = false;
  /// The filter is stretched when shrinking.
  bool antialias = false;
  /// For Crop: the value of outputs that lie outside the input.
  double outside_value = 0;
  /// Linear interpolation of integers without `antialias` rounds towards zero, and not to the nearest.
  bool truncates = false;
};

/// What happens to one dimension. The floats are F32 expressions, and may come from data.
struct ResizeAxis {
  int axis = 0;
  Expr size;
  /// Undefined if it is exactly size / the input's size.
  Expr scale;
  /// For Crop: the region, from 0 to 1.
  Expr start;
  Expr end;
};

/// The weight that Linear or Cubic interpolation gives an element at `distance`.
Expr filter_weight(const ResizeMethod& method, const Expr& distance);

/// floor(size * scale)
Expr scaled_size(Builder& b, const Expr& size, const Expr& scale);

Tensor resize(Builder& b, const Tensor& x, const std::vector<ResizeAxis>& axes, const ResizeMethod& method);

}  // namespace isorun::compiler::ops
