#pragma once

#include "compiler/ops/dimensions.h"

namespace isorun::compiler::ops {

/// The type that products of `type` are summed in: at least 32 bits.
DType sum_type(DType type);

/// NumPy's matmul, in `type` or else sum_type(x.type). The type of `y` may differ.
Tensor matmul_sums(Builder& b, const Tensor& x, const Tensor& y, std::optional<DType> type = {});
Tensor matmul(Builder& b, const Tensor& x, const Tensor& y);

/// `x` plus `bias`, which is broadcast to it and may be undefined, in the type of `x`.
Tensor add_bias(Builder& b, const Tensor& x, const Tensor& bias);

/// alpha * x * y + beta * addend, where `y` is a matrix. `addend` is broadcast, and may be undefined.
Tensor gemm(Builder& b, const Tensor& x, const Tensor& y, const Tensor& addend, double alpha = 1, double beta = 1);

/// NumPy's einsum. Operands are contracted in pairs from the left.
Tensor einsum(Builder& b, std::string_view equation, const Tensors& operands);

}  // namespace isorun::compiler::ops
