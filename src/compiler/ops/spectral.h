#pragma once

#include "compiler/ops/dimensions.h"

/// The tables that go with a short-time Fourier transform.
namespace isorun::compiler::ops {

/// The sum of terms[k] * cos(2 pi k i / period), where the period is `size` if `periodic`, else one less.
Tensor cosine_window(Builder& b, DType type, const Expr& size, const std::vector<double>& terms, bool periodic);

/// [length / 2 + 1, bands]: triangles that are evenly spaced in mels from `lowest` to `highest`, with their corners
/// rounded down to frequency bins. Those two and `sample_rate` are scalars in hertz, and may come from data.
Tensor mel_weights(Builder& b, DType type, const Expr& bands, const Expr& length, const Expr& sample_rate,
                   const Expr& lowest, const Expr& highest);

}  // namespace isorun::compiler::ops
