#pragma once

#include "compiler/ops/dimensions.h"

/// Pooling to a given spatial shape. Of n elements, window i of m runs from floor(i * n / m) up to ceil((i + 1) * n /
/// m). `sizes` are those of the last dimensions of the result.
namespace isorun::compiler::ops {

Tensor adaptive_average_pool(Builder& b, const Tensor& x, const Shape& sizes);

/// The greatest element of each window, and the I64 offset of the first such among the pooled dimensions.
Tensors adaptive_max_pool(Builder& b, const Tensor& x, const Shape& sizes);

}  // namespace isorun::compiler::ops
