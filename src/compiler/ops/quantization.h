#pragma once

#include "compiler/ops/dimensions.h"

/// Linear quantisation: a stored element q stands for (q - zero point) * scale.
namespace isorun::compiler::ops {

/// Both broadcast to the tensor they describe. An undefined zero point is 0.
struct Quantization {
  Tensor scale;
  Tensor zero_point;
};

/// A scale or zero point in a shape that broadcasts to `shape`. It has one element, or one for each place along `axis`
/// (negative from the end), or with a `block` size the rank of `shape` and one element for each block along `axis`.
/// An undefined `parameter` stays so.
Tensor along_axis(Builder& b, const Tensor& parameter, const Shape& shape, int64_t axis, int64_t block = 0);

/// Rounds ties to even. Integers saturate, and floats do with `saturate`. The division is in the scale's type.
Tensor quantize(Builder& b, const Tensor& x, const Quantization& how, DType type, bool saturate = true);
Tensor dequantize(Builder& b, const Tensor& x, const Quantization& how, DType type);

struct Quantized {
  Tensor values;
  Quantization how;
};

/// To U8, with the one scale and zero point that span the elements and 0.
Quantized quantize_dynamically(Builder& b, const Tensor& x);

/// Integers of at most 8 bits less their zero point, ready for matmul_sums or convolve: padding is then a true zero.
Tensor centered(Builder& b, const Tensor& x, const Tensor& zero_point);

/// Integer sums of products whose factors have the two scales, as real numbers in the compute type of those.
Tensor rescale(Builder& b, const Tensor& sums, const Tensor& first_scale, const Tensor& second_scale);

/// The same, quantised as `result` says.
Tensor requantize(Builder& b, const Tensor& sums, const Tensor& first_scale, const Tensor& second_scale,
                  const Quantization& result, DType type);

/// Unsigned integers of 2, 4 or 8 bits, packed into bytes along the last dimension from the low bits up, and quantised
/// in blocks along it.
struct PackedBlocks {
  /// U8 [rows..., bytes]
  Tensor data;
  /// [rows..., blocks]
  Tensor scales;
  /// Packed like the data, or floats shaped like the scales, or undefined for the middle of the range.
  Tensor zero_points;
  int64_t bits = 4;
  int64_t block = 32;
  /// If defined, the block of each place along the last dimension; otherwise blocks are runs of `block` places.
  Tensor members;

  /// Checks that the parts fit together and hold `length` elements in each row.
  void validate(Builder& b, const Expr& length) const;
  /// The real value of an element, in the compute type of the scales.
  Expr at(const Position& row, const Expr& place) const;
};

/// `x`, [..., depth], times the transpose of `weights`, whose rows have that depth. In sum_type(x.type).
Tensor matmul_packed(Builder& b, const Tensor& x, const PackedBlocks& weights, const ContractionHints& hints);

}  // namespace isorun::compiler::ops
