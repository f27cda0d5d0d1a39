#pragma once

#include "compiler/ops/reduction.h"

/// These take floats, compute in at least F32, and round once. `axes` are Index host values.
namespace isorun::compiler::ops {

Tensor softmax(Builder& b, const Tensor& x, const Exprs& axes);
Tensor log_softmax(Builder& b, const Tensor& x, const Exprs& axes);

/// In the compute type, with the reduced dimensions kept as 1.
struct Moments {
  Tensor mean;
  Tensor variance;
};

Moments moments(const Reduction& over, const Tensor& x);

struct Normalized {
  Tensor result;
  /// As in Moments. The mean is undefined if it was not subtracted.
  Tensor mean;
  Tensor inverse_deviation;
};

/// (x - mean) / sqrt(variance + epsilon) * scale + bias. `scale` and `bias` are broadcast to `x`, and may be undefined.
Normalized layer_norm(Builder& b, const Tensor& x, const Exprs& axes, const Tensor& scale, const Tensor& bias,
                      double epsilon);
/// x / sqrt(mean of squares + epsilon) * scale, in the type of `scale` if that is defined.
Normalized rms_norm(Builder& b, const Tensor& x, const Exprs& axes, const Tensor& scale, double epsilon);

/// Normalises each sample of [batch, channels, ...] in `groups` groups of channels. `scale` and `bias` have an element
/// for each channel.
Tensor group_norm(Builder& b, const Tensor& x, const Expr& groups, const Tensor& scale, const Tensor& bias,
                  double epsilon);

/// Normalises with given statistics. They, `scale` and `bias` have one shape: that of `x` from dimension 1, or its
/// start.
Tensor batch_norm(Builder& b, const Tensor& x, const Moments& statistics, const Tensor& scale, const Tensor& bias,
                  double epsilon);

/// x over its 1- or 2-norm along `axis`; 0 where that is 0.
Tensor lp_normalize(Builder& b, const Tensor& x, int axis, int64_t p);

/// x / (bias + alpha * the sum of squares of `size` neighbouring channels) ^ beta
Tensor local_response_norm(Builder& b, const Tensor& x, int64_t size, double bias, double alpha, double beta);

}  // namespace isorun::compiler::ops
