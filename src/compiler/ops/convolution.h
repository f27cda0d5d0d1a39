#pragma once

#include "compiler/ops/window.h"

/// Convolutions give their sums in `type` or else sum_type(x.type), so that the caller can add a bias before rounding.
/// The window's sizes are taken from the weights, whose type may differ from the input's.
namespace isorun::compiler::ops {

/// `weights` are [outputs, inputs / groups, kernel...].
Tensor convolve(Builder& b, const Tensor& x, const Tensor& weights, Window window, int64_t groups,
                std::optional<DType> type = {});

/// `weights` are [inputs, outputs / groups, kernel...]. The window's padding is explicit, and is cut from the result;
/// where it is negative, zeros are added.
Tensor convolve_transposed(Builder& b, const Tensor& x, const Tensor& weights, Window window, int64_t groups,
                           std::optional<DType> type = {});

/// `sums` plus `bias`, if that is defined, along the channels, in `type`.
Tensor add_channel_bias(Builder& b, const Tensor& sums, const Tensor& bias, DType type);

}  // namespace isorun::compiler::ops
