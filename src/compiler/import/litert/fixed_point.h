#pragma once

#include "compiler/ir/expr/expr.h"

/// The integer arithmetic of LiteRT's reference kernels, with each of their roundings. Numbers are held in I32.
namespace isorun::compiler::import::litert {

/// A real factor as mantissa / 2^31 * 2^exponent. The parts are I32 expressions, so that they may come from tables.
struct Multiplier {
  Multiplier(Expr mantissa, const Expr& exponent);
  Multiplier(Expr mantissa, Expr left, Expr right)
      : mantissa(std::move(mantissa)), left(std::move(left)), right(std::move(right)) {}
  explicit Multiplier(double factor);

  Expr exponent() const { return left - right; }
  /// The mantissa as a 16-bit fraction.
  Expr short_mantissa() const { return min(((mantissa >> 15) + 1) >> 1, INT16_MAX); }

  /// The I32 product with `x`. For an I32 it is rounded twice; for an I64 once, with the mantissa cut to 15 bits.
  Expr operator()(const Expr& x) const;

  Expr mantissa;
  /// The exponent if it is positive, and its negation if not; else 0.
  Expr left;
  Expr right;
};

inline Expr i32(int64_t value) { return int_constant(DType::I32, value); }

/// x / 2^count with ties away from zero, for a count from 0 to 31.
Expr rounding_shift(const Expr& x, const Expr& count);

/// What a Multiplier with a positive mantissa and an exponent of -1 - `halvings` gives for an I32, in fewer operations.
/// Unless `rounds_negatives`, a negative result may be one too high.
Expr shrink(const Expr& x, const Expr& mantissa, const Expr& halvings, bool rounds_negatives = true);

/// 1 / sqrt(x), for a whole number.
Multiplier inverse_root(const Expr& x);

/// Signed numbers of 16 or 32 bits with a binary point. A fraction has no bit before it but the sign.
class FixedPoint {
 public:
  explicit constexpr FixedPoint(int width) : width_(width) {}

  /// The upper half of the doubled product, with ties rounded up.
  Expr multiply(const Expr& a, const Expr& b) const;
  Expr saturating_shift(const Expr& x, int count) const;

  /// 1 / (1 + x), of a fraction that is not negative.
  Expr reciprocal_of_successor(const Expr& x) const;

  // These take numbers with `whole_bits` before the point, and give fractions.

  /// `x` is not positive.
  Expr exp(const Expr& x, int whole_bits) const;
  Expr logistic(const Expr& x, int whole_bits) const;
  Expr tanh(const Expr& x, int whole_bits) const;

 private:
  Expr number(double value, int whole_bits = 0) const;
  Expr largest() const { return i32((int64_t{1} << (width_ - 1)) - 1); }
  Expr exp_near_zero(const Expr& x) const;
  Expr doubled_reciprocal(const Expr& x) const;

  int width_;
};

inline constexpr FixedPoint kWord(32);

}  // namespace isorun::compiler::import::litert
