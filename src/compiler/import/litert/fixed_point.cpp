#include "compiler/import/litert/fixed_point.h"

#include <cmath>

#include "base/error.h"
#include "compiler/ops/bits.h"

namespace isorun::compiler::import::litert {
namespace {

Multiplier split(double factor) {
  constexpr int kMostShifted = 31;
  int exponent = 0;
  int64_t mantissa = std::isfinite(factor) ? std::llround(std::ldexp(std::frexp(factor, &exponent), 31)) : 0;
  if (mantissa == int64_t{1} << 31) {
    mantissa /= 2;
    ++exponent;
  }
  if (!std::isfinite(factor) || exponent > kMostShifted) {
    user_error("its scales give a factor of {}, which is out of range", factor);
  }
  return exponent < -kMostShifted ? Multiplier(i32(0), i32(0)) : Multiplier(i32(mantissa), i32(exponent));
}

}  // namespace

Multiplier::Multiplier(Expr mantissa, const Expr& exponent)
    : mantissa(std::move(mantissa)), left(max(exponent, 0)), right(max(-exponent, 0)) {}

Multiplier::Multiplier(double factor) : Multiplier(split(factor)) {}

Expr Multiplier::operator()(const Expr& x) const {
  if (x.type() == DType::I32 && right.as_int() > 0 && mantissa.as_int() > 0) return shrink(x, mantissa, right - 1);
  if (x.type() == DType::I32) return rounding_shift(kWord.multiply(x << left, mantissa), right);
  const Expr count = cast(DType::I64, 15 - exponent());
  return cast(DType::I32, (((x * cast(DType::I64, short_mantissa())) >> (count - 1)) + 1) >> 1);
}

Expr rounding_shift(const Expr& x, const Expr& count) {
  if (count.as_int() == 0) return x;
  const Expr mask = (i32(1) << count) - 1;
  const Expr threshold = (mask >> 1) - (x >> 31);
  return (x >> count) + cast(DType::I32, gt(x & mask, threshold));
}

Expr shrink(const Expr& x, const Expr& mantissa, const Expr& halvings, bool rounds_negatives) {
  // The product is neither the least I32 nor the greatest, so nothing here wraps.
  Expr product = kWord.multiply(x, mantissa);
  if (rounds_negatives) product = product + (product >> 31);
  return ((product >> halvings) + 1) >> 1;
}

Multiplier inverse_root(const Expr& x) {
  // Shift by pairs of bits into [2^27, 2^29), then take five of Newton's steps, with 3 bits before the point.
  const Expr pairs = ((ops::count_leading_zeros(max(x, 1)) - 1) >> 1) - 1;
  const Expr scaled = select(lt(pairs, 0), x >> 2, x << (2 * pairs));
  const Expr half = rounding_shift(scaled >> 1, i32(1));
  Expr root = i32(1 << 28);
  for (int step = 0; step < 5; ++step) {
    const Expr cube = kWord.saturating_shift(kWord.multiply(kWord.multiply(root, root), root), 6);
    root = kWord.saturating_shift(kWord.multiply(i32(3 << 27), root) - kWord.multiply(half, cube), 3);
  }
  root = kWord.multiply(root, Multiplier(std::sqrt(0.5)).mantissa);
  const Expr exponent = pairs - 11;
  return {select(le(x, 1), i32(INT32_MAX), root << max(exponent, 0)), select(le(x, 1), i32(0), min(exponent, 0))};
}

Expr FixedPoint::number(double value, int whole_bits) const {
  return rounding_shift(i32(std::llround(std::ldexp(value, 31 - whole_bits))), i32(32 - width_));
}

Expr FixedPoint::multiply(const Expr& a, const Expr& b) const {
  const DType wide = width_ == 32 ? DType::I64 : DType::I32;
  return cast(DType::I32, (cast(wide, a) * cast(wide, b) + (1 << (width_ - 2))) >> (width_ - 1));
}

Expr FixedPoint::saturating_shift(const Expr& x, int count) const {
  const Expr most = largest() >> count;
  return select(gt(x, most), largest(), select(lt(x, -most), -largest() - 1, x << count));
}

/// Taylor's series about -1/8, for a fraction from -1/4 up to 0.
Expr FixedPoint::exp_near_zero(const Expr& x) const {
  const Expr t = x + number(0.125);
  const Expr square = multiply(t, t);
  const Expr upper = rounding_shift(multiply(square, square), i32(2)) + multiply(square, t);
  const Expr series = t + rounding_shift(multiply(upper, number(1.0 / 3)) + square, i32(1));
  const Expr centre = number(std::exp(-0.125));
  return min(centre + multiply(centre, series), largest());
}

Expr FixedPoint::exp(const Expr& x, int whole_bits) const {
  // From here on the result is 0.
  constexpr int kLastPower = 5;
  const int fraction_bits = width_ - 1 - whole_bits;
  const int quarter = 1 << (fraction_bits - 2);
  const Expr rest = (x & (quarter - 1)) - quarter;
  const Expr quarters = rest - x;
  Expr result = exp_near_zero(saturating_shift(rest, whole_bits));
  for (int power = -2; power < std::min(whole_bits, kLastPower); ++power) {
    const Expr has_bit = ne(quarters & (1 << (fraction_bits + power)), 0);
    result = select(has_bit, multiply(result, number(std::exp(-std::ldexp(1, power)))), result);
  }
  if (whole_bits > kLastPower) result = select(lt(x, -(1 << (fraction_bits + kLastPower))), i32(0), result);
  return select(eq(x, 0), largest(), result);
}

/// 2 / (1 + x) with 2 bits before the point, by three of Newton's steps.
Expr FixedPoint::doubled_reciprocal(const Expr& x) const {
  const Expr divisor = (x >> 1) + number(0.5);
  Expr result = number(48.0 / 17, 2) + multiply(divisor, number(-32.0 / 17, 2));
  for (int step = 0; step < 3; ++step) {
    result = result + saturating_shift(multiply(result, number(1, 2) - multiply(divisor, result)), 2);
  }
  return result;
}

Expr FixedPoint::reciprocal_of_successor(const Expr& x) const { return saturating_shift(doubled_reciprocal(x), 1); }

Expr FixedPoint::logistic(const Expr& x, int whole_bits) const {
  const Expr upper = reciprocal_of_successor(exp(-abs(x), whole_bits));
  return select(eq(x, 0), number(0.5), select(gt(x, 0), upper, largest() - upper));
}

Expr FixedPoint::tanh(const Expr& x, int whole_bits) const {
  const Expr size = saturating_shift(doubled_reciprocal(exp(-abs(x), whole_bits + 1)) - number(1, 2), 2);
  return select(eq(x, 0), i32(0), select(gt(x, 0), size, -size));
}

}  // namespace isorun::compiler::import::litert
