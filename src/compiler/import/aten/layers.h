#pragma once

#include "compiler/import/aten/context.h"
#include "compiler/ops/window.h"

/// What several families of operators share.
namespace isorun::compiler::import::aten {

/// x times the transpose of `weight`, plus `bias` if that is defined, in the type of `x`.
Tensor linear_layer(Builder& b, const Tensor& x, const Tensor& weight, const Tensor& bias);

/// Applies `function` to `x` as [batch, channels, spatial...], though `x` and the results may have no batch.
Tensors with_batch(Builder& b, const Tensor& x, size_t spatial_rank, FunctionRef<Tensors(const Tensor&)> function);

/// From the arguments "stride", "padding" and "dilation", and "kernel_size" if there is one. With that, the stride is
/// by default the kernel's size.
ops::Window read_window(Context& c, size_t spatial_rank);

}  // namespace isorun::compiler::import::aten
