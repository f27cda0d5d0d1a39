#include <cmath>
#include <numbers>

#include "compiler/ir/math/coefficients.h"
#include "compiler/ir/math/definitions.h"
#include "compiler/ir/math/functions.h"

namespace isorun::compiler::math {
namespace {

using namespace coefficients;

/// The whole number n nearest to x / ln(2).
struct Doublings {
  Expr count;
  /// An unsigned word whose low bits hold n + the offset asked for. Shifting it into place drops the other bits.
  Expr biased;
};

/// Beside this number floats are one apart, so adding it rounds, and leaves the integer plus `offset` in the mantissa.
double shifter_for(const Format& format, int offset) { return std::ldexp(1.5, format.mantissa_bits) + offset; }

/// 2^n, given a word whose low bits hold n + the bias.
Expr power_from(const Format& format, const Expr& biased) {
  return bitcast(format.type, biased << format.mantissa_bits);
}

Doublings count_doublings(const Expr& x, int offset) {
  const double shifter = shifter_for(Format(x), offset);
  const Expr shifted = mul_add(x, like(x, std::numbers::log2e), like(x, shifter));
  return {shifted - shifter, bits_of(shifted)};
}

/// x - count * ln(2), as an exact head and a small tail that is still to be multiplied by `count`.
Pair remainder_parts(const Expr& x, const Expr& count) {
  const Pair ln2 = pair_like(x, Format(x).pick(kLn2F32, kLn2F64));
  return {mul_add(count, -ln2.head, x), -ln2.tail};
}

Expr remainder_of(const Expr& x, const Expr& count) {
  const Pair parts = remainder_parts(x, count);
  return mul_add(count, parts.tail, parts.head);
}

/// (exp(r) - 1 - r) / r^2
Expr exp_series_tail(const Expr& r) { return polynomial(r, Format(r).pick(kExpF32, kExpF64)); }

Expr expm1_near_zero(const Expr& r) { return mul_add(r * r, exp_series_tail(r), r); }

/// Well past overflow and underflow, yet half as many doublings make a normal number.
Expr clamp_exponent(const Expr& x) {
  const Expr limit = like(x, Format(x).pick(160, 1200));
  return clamp(x, -limit, limit);
}

/// value * 2^n, given n + 2 * bias. Two factors let the result overflow, or underflow gradually, by itself.
Expr scale(const Expr& value, const Expr& twice_biased) {
  const Format format(value);
  const Expr first = (twice_biased >> 1) << format.mantissa_bits;
  const Expr second = (twice_biased << format.mantissa_bits) - first;
  return value * bitcast(format.type, first) * bitcast(format.type, second);
}

/// expm1 for |x| <= 80, as if x were off by up to one rounding. Saturating functions do not feel that.
Expr short_expm1(const Expr& x) {
  const Format format(x);
  const Doublings n = count_doublings(x, format.bias);
  const Expr power = power_from(format, n.biased);
  return mul_add(power, expm1_near_zero(mul_add(n.count, like(x, -std::numbers::ln2), x)), power - 1);
}

/// 2^(a * b) for F32 is whole + part * slope, to within 2^-23 of itself. The product must be from -127 to 127, and
/// the power of -127 is 0.
struct PowerOfTwo {
  PowerOfTwo(const Expr& a, const Expr& b) {
    const Format format(a);
    const Expr shifter = like(a, shifter_for(format, format.bias));
    const Expr shifted = mul_add(a, b, shifter);
    const Expr rest = mul_add(a, b, shifter - shifted);
    whole = power_from(format, bits_of(shifted));
    part = rest * whole;
    slope = polynomial(rest, kExp2F32);
  }

  Expr whole;
  Expr part;
  Expr slope;
};

Expr erfc_of_magnitude(const Expr& magnitude) {
  const Expr x = min(magnitude, 28);
  const Expr t = (x - kErfcCentre) / (x + kErfcCentre);
  const Expr scaled = polynomial(t, Format(x).pick(kErfcF32, kErfcF64)) / mul_add(x, like(x, 2), like(x, 1));
  return scaled * exp_of_pair(wide_product(x, -x));
}

/// For F32. It is only as close as erf needs.
Expr log_erfc_of_magnitude(const Expr& x) {
  const Expr magnitude = min(abs(x), 4);
  return mul_add(magnitude, polynomial(magnitude, kLogErfcF32), -magnitude);
}

Expr native_erfc_of_magnitude(const Expr& x) {
  return math_call(MathFunction::NativeExp2, {abs(x) * polynomial(min(abs(x), 5), kShortLogErfcF32)});
}

}  // namespace

Expr native_exp(const Expr& x) { return math_call(MathFunction::NativeExp2, {x * like(x, std::numbers::log2e)}); }

Expr native_tanh(const Expr& x) {
  // Near zero the difference would lose its digits.
  const Expr square = x * x;
  const Expr series = mul_add(mul_add(square, like(x, 2.0 / 15), like(x, -1.0 / 3)), square, like(x, 1)) * x;
  return select(lt(abs(x), like(x, 0.125)), series, 1 - native_logistic(like(x, 2), x + x));
}

Expr native_log1p(const Expr& x) {
  // Twice the inverse hyperbolic tangent of x / (2 + x), which is at most a third.
  const Expr ratio = math_call(MathFunction::NativeDivide, {x, x + 2});
  Expr series = like(x, 2.0 / 9);
  for (const int power : {7, 5, 3, 1}) series = mul_add(series, ratio * ratio, like(x, 2.0 / power));
  return series * ratio;
}

Expr native_logistic(const Expr& a, const Expr& x) {
  return math_call(MathFunction::NativeDivide, {a, 1 + native_exp(x)});
}

Expr native_erf(const Expr& x) {
  // Near zero the difference would lose its digits.
  return select(lt(abs(x), like(x, 0x1p-7)), x * like(x, 2 * std::numbers::inv_sqrtpi),
                times_sign(1 - native_erfc_of_magnitude(x), x));
}

Expr native_erf_plus_one(const Expr& x) {
  const Expr tail = native_erfc_of_magnitude(x);
  return select(lt(x, like(x, 0)), tail, 2 - tail);
}

Expr define_exp(const Expr& x) {
  const Expr bounded = clamp_exponent(x);
  const Doublings n = count_doublings(bounded, 2 * Format(x).bias);
  const Expr r = remainder_of(bounded, n.count);
  const Expr one = like(x, 1);
  return scale(mul_add(mul_add(exp_series_tail(r), r, one), r, one), n.biased);
}

Expr exp_for_softmax(const Expr& x) {
  const PowerOfTwo power(max(x, -88), like(x, std::numbers::log2e));
  return mul_add(power.part, power.slope, power.whole);
}

Expr exp_for_half(const Expr& x) {
  // At this bound the exponent's field is zero, and with it the power.
  const Expr bounded = max(x, -88);
  const Format format(x);
  const Doublings n = count_doublings(bounded, format.bias);
  const Expr r = mul_add(n.count, like(x, -std::numbers::ln2), bounded);
  const Expr one = like(x, 1);
  const Expr power = power_from(format, n.biased);
  return mul_add(mul_add(polynomial(r, kShortExpF32), r, one), r, one) * power;
}

Expr define_falling_logistic(const Expr& x) {
  // One factor will do: the sum hides an underflow, and at the upper bound the power is infinite.
  const Format format(x);
  const Expr bounded = clamp(x, like(x, -80), like(x, 89));
  const Doublings n = count_doublings(bounded, format.bias);
  const Expr r = remainder_of(bounded, n.count);
  const Expr one = like(x, 1);
  const Expr power = power_from(format, n.biased);
  return one / mul_add(mul_add(mul_add(exp_series_tail(r), r, one), r, one), power, one);
}

Expr exp_of_pair(const Pair& x) {
  const Expr one = like(x.head, 1);
  const Expr bounded = clamp_exponent(x.head);
  const Doublings n = count_doublings(bounded, 2 * Format(bounded).bias);
  const Pair parts = remainder_parts(bounded, n.count);
  // The tail is only large when the head was clamped.
  const Pair r = exact_sum(parts.head, mul_add(n.count, parts.tail, clamp(x.tail, -one, one)));
  const Pair linear = exact_ordered_sum(one, r.head);
  const Expr rest = mul_add(r.head * r.head, exp_series_tail(r.head), mul_add(r.tail, linear.head, linear.tail));
  return scale(linear.head + rest, n.biased);
}

Expr define_expm1(const Expr& x) {
  const Format format(x);
  const Expr bounded = clamp(x, like(x, -40), like(x, format.pick(89, 710)));
  // 2^n may overflow when the result does not, so half of the result is computed first.
  const Doublings n = count_doublings(bounded, format.bias - 1);
  const Expr half_power = power_from(format, n.biased);
  const Expr half = mul_add(half_power, expm1_near_zero(remainder_of(bounded, n.count)), half_power - 0.5);
  return select(lt(abs(x), like(x, 0x1p-60)), x, half + half);
}

Expr define_tanh(const Expr& x) {
  const Expr magnitude = min(abs(x), 20);
  const Expr t = short_expm1(magnitude + magnitude);
  return times_sign(t / (t + 2), x);
}

Expr define_erf(const Expr& x) {
  if (Format(x).single) {
    // erf = -expm1(log(erfc)) serves both ends with one formula, and needs no division.
    return times_sign(abs(short_expm1(log_erfc_of_magnitude(x))), x);
  }
  const Expr near_zero = mul_add(x, polynomial(x * x, kErfF64), x);
  return select(lt(abs(x), 1), near_zero, times_sign(1 - erfc_of_magnitude(abs(x)), x));
}

Expr erf_for_half(const Expr& x) {
  // Past its range the polynomial only grows.
  return clamp(x * polynomial(x * x, kShortErfF32), like(x, -1), like(x, 1));
}

Expr erf_plus_one(const Expr& x) {
  // At this bound erfc is too small to change 1.
  const Expr magnitude = min(abs(x), 4);
  const PowerOfTwo erfc(magnitude, polynomial(magnitude, kLog2ErfcF32));
  return times_sign(mul_add(-erfc.part, erfc.slope, 1 - erfc.whole), x) + 1;
}

Expr define_erfc(const Expr& x) {
  const Expr upper_tail = erfc_of_magnitude(abs(x));
  return select(eq(x, 0), like(x, 1), select(lt(x, 0), 2 - upper_tail, upper_tail));
}

}  // namespace isorun::compiler::math
