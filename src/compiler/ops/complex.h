#pragma once

#include "compiler/ir/expr/expr.h"

namespace isorun::compiler::ops {

struct Complex {
  Expr real;
  Expr imaginary;
};

Complex complex_product(const Complex& x, const Complex& y);

/// Tensor IR has no complex type. An element of complex64 is a 64-bit integer of type `holder` with the bits of its two
/// parts, as they lie in memory, so the operators that only move elements need to know nothing of it.
Expr pack_complex(DType holder, const Complex& parts);
Complex unpack_complex(const Expr& element);

}  // namespace isorun::compiler::ops
