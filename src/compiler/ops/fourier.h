#pragma once

#include "compiler/ops/complex.h"
#include "compiler/ops/dimensions.h"

/// Fourier transforms, in O(n log n) for every length. The last dimension of a signal holds each element's real part
/// and, if it has size 2, its imaginary part.
namespace isorun::compiler::ops {

/// The point at `step` / `steps` of the way round the unit circle, for `step` from 0 to `steps`. Quarter turns are
/// exact.
Complex turn(DType type, const Expr& step, const Expr& steps);

struct Transform {
  /// The signal is cut or filled up with zeros to this length.
  Expr length;
  bool inverse = false;
  /// The spectrum is that of a real signal, and holds only its first length / 2 + 1 elements.
  bool one_sided = false;
};

/// Along `axis`, a normalised host value that is not the last dimension.
Tensor fourier(Builder& b, const Tensor& x, const Expr& axis, const Transform& how);

/// [batch, frames, frequencies, 2]: the transforms of the frames of `x`, [batch, time, parts], that start `step` apart.
/// `window` may be undefined.
Tensor short_time_fourier(Builder& b, const Tensor& x, const Expr& step, const Tensor& window, const Transform& how);

}  // namespace isorun::compiler::ops
