#pragma once

#include "compiler/ir/expr/expr.h"

namespace isorun::compiler::ops {

/// A Cast to a float type that turns what is too large for it, infinity included, into its largest finite value.
Expr saturating_cast(DType type, const Expr& x);

enum class Rounding : uint8_t { Up, Down, Nearest };

/// The magnitude of `x` as a power of two in F8E8M0. With `saturate`, rounding never overflows to NaN.
Expr to_power_of_two(const Expr& x, Rounding rounding, bool saturate);

/// The bits of `x` as a value of `type`, which must have as many.
Expr reinterpret(DType type, const Expr& x);

/// A float as an integer, by way of a signed one of at least 32 bits, as PyTorch and ONNX Runtime convert it: -1 is 255
/// in U8.
Expr wrapping_cast(DType type, const Expr& x);

}  // namespace isorun::compiler::ops
