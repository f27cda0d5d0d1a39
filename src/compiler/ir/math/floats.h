#pragma once

#include <concepts>
#include <span>

#include "compiler/ir/expr/expr.h"

/// What the definitions of the maths library are written with. Every float here is F32 or F64.
namespace isorun::compiler::math {

/// The layout of F32 or F64.
struct Format {
  explicit Format(const Expr& x);

  /// The table that suits this type.
  std::span<const double> pick(std::span<const double> f32, std::span<const double> f64) const {
    return single ? f32 : f64;
  }
  double pick(double f32, double f64) const { return single ? f32 : f64; }

  DType type;
  bool single;
  DType word;  ///< The unsigned integer type of the same size.
  DType signed_word;
  int width;
  int mantissa_bits;
  int bias;
};

/// `value` in the type of `x`.
inline Expr like(const Expr& x, double value) { return constant(x.type(), value); }

Expr operator+(const Expr& a, std::floating_point auto b) { return a + like(a, b); }
Expr operator-(const Expr& a, std::floating_point auto b) { return a - like(a, b); }
Expr operator*(const Expr& a, std::floating_point auto b) { return a * like(a, b); }

inline Expr bits_of(const Expr& x) { return bitcast(unsigned_of_size(x.type()), x); }
Expr infinity_like(const Expr& x);
Expr nan_like(const Expr& x);
Expr is_finite(const Expr& x);
/// True for -0 too.
Expr has_sign_bit(const Expr& x);
/// `value`, negated where `sign` has its sign bit set.
Expr times_sign(const Expr& value, const Expr& sign);

/// Horner's rule; the constant term comes first.
Expr polynomial(const Expr& x, std::span<const double> coefficients);

/// The unevaluated sum head + tail, which holds about half as many digits again as one float, or more.
/// Nothing here relies on MulAdd being fused.
struct Pair {
  Expr head;
  Expr tail;
};

Pair pair_like(const Expr& x, std::span<const double> parts);
Pair exact_sum(const Expr& a, const Expr& b);
/// Cheaper, for |a| >= |b| or a == 0.
Pair exact_ordered_sum(const Expr& a, const Expr& b);
Pair wide_product(const Expr& a, const Expr& b);
Pair wide_product(const Pair& a, const Pair& b);

}  // namespace isorun::compiler::math
