#pragma once

#include "compiler/ops/dimensions.h"

/// Functions of the bits of numbers.
namespace isorun::compiler::ops {

/// The integer type of `bits` bits: 2, 4, 8, 16, 32 or 64.
DType integer_type(int bits, bool is_signed);

// For integers, whether signed or not.

Expr shift_right_logical(const Expr& x, const Expr& count);
Expr shift_right_arithmetic(const Expr& x, const Expr& count);
Expr count_ones(const Expr& x);
Expr count_leading_zeros(const Expr& x);

// For floats.

/// A signed integer of at least 32 bits that orders floats as IEEE 754's totalOrder does. Neighbours differ by 1, and
/// -0 gives -1.
Expr total_order_key(const Expr& x);
/// The neighbour of `x` in the direction of `toward`.
Expr next_after(const Expr& x, const Expr& toward);
/// Rounds to nearest even in a format with so many bits, which has infinities and no subnormals. The type stays.
Expr reduce_precision(const Expr& x, int64_t exponent_bits, int64_t mantissa_bits);

/// The bits of `x` as elements of `type`, low bits first. Narrower elements add a last dimension, and wider ones
/// take it away.
Tensor reinterpret_elements(Builder& b, const Tensor& x, DType type);

}  // namespace isorun::compiler::ops
