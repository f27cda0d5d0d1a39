#pragma once

#include "compiler/ops/window.h"

namespace isorun::compiler::ops {

Tensor max_pool(Builder& b, const Tensor& x, const Window& window);

/// The I64 offset in `x` of each window's first greatest element. With `column_major`, the spatial dimensions count in
/// reverse order.
Tensor max_pool_offsets(Builder& b, const Tensor& x, const Window& window, bool column_major);

/// With `padding_counts`, padding is averaged in as zeros.
Tensor average_pool(Builder& b, const Tensor& x, const Window& window, bool padding_counts);

/// Of integers of at most 16 bits, without the padding. Ties go away from zero.
Tensor rounded_average_pool(Builder& b, const Tensor& x, const Window& window);

/// The p-norm of each window.
Tensor lp_pool(Builder& b, const Tensor& x, const Window& window, double p);

}  // namespace isorun::compiler::ops
