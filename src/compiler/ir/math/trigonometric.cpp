#include <array>
#include <cmath>
#include <numbers>

#include "compiler/ir/math/coefficients.h"
#include "compiler/ir/math/definitions.h"
#include "compiler/ir/math/functions.h"

namespace isorun::compiler::math {
namespace {

using namespace coefficients;

Pair half_pi_like(const Expr& x) { return pair_like(x, Format(x).pick(kHalfPiF32, kHalfPiF64)); }

Expr low_bits(const Expr& word, int count) { return word & ((int64_t{1} << count) - 1); }

/// The upper word of the product of two unsigned words.
Expr multiply_high(const Expr& a, const Expr& b) {
  const int half = bit_width(a.type()) / 2;
  const Expr first = (a >> half) * low_bits(b, half) + ((low_bits(a, half) * low_bits(b, half)) >> half);
  const Expr second = low_bits(a, half) * (b >> half) + low_bits(first, half);
  return (a >> half) * (b >> half) + (first >> half) + (second >> half);
}

/// A word of the digits of 2 / pi. Word 0 lies before the point.
Expr two_over_pi_word(const Format& format, int index) {
  if (index == 0) return constant_bits(format.word, 0);
  const int start = (index - 1) * format.width;
  return constant_bits(format.word, kTwoOverPi[start / 64] << (start % 64) >> (64 - format.width));
}

/// Three words of 2 / pi, from the first digit whose product with a float of this exponent is not a multiple of 4.
std::array<Expr, 3> two_over_pi_window(const Format& format, const Expr& biased_exponent) {
  const int offset = format.bias + format.mantissa_bits + 2 - format.width;
  const Expr start = biased_exponent - offset;
  const int last_index = (2 * format.bias - offset) / format.width;

  std::array<Expr, 4> words;
  for (int i = 0; i < 4; ++i) {
    words[i] = two_over_pi_word(format, i);
    for (int index = 1; index <= last_index; ++index) {
      words[i] = select(lt(start, index * format.width), words[i], two_over_pi_word(format, index + i));
    }
  }
  const Expr shift = start & (format.width - 1);
  std::array<Expr, 3> window;
  // Two steps keep each count below the width, which devices shift by more cheaply.
  for (int i = 0; i < 3; ++i) window[i] = (words[i] << shift) | (words[i + 1] >> 1 >> (shift ^ (format.width - 1)));
  return window;
}

/// The fraction of a two-word number with two bits before the point, taken between -1/2 and 1/2.
Pair signed_fraction(const Format& format, const Expr& upper, const Expr& lower) {
  const int half = format.width / 2;
  const int quarter = format.width / 4;
  // Three pieces, each short enough to convert exactly.
  const auto piece = [&](const Expr& bits, int bits_below) {
    return cast(format.type, bitcast(format.signed_word, bits)) * std::ldexp(1.0, bits_below + 2 - 2 * format.width);
  };
  const Expr first = piece(bitcast(format.signed_word, upper << 2) >> (half + 2), format.width + half);
  const Expr second = piece((low_bits(upper, half) << quarter) | (lower >> (3 * quarter)), 3 * quarter);
  const Expr third = piece(low_bits(lower, 3 * quarter), 0);
  const Pair leading = exact_ordered_sum(first, second);
  return exact_ordered_sum(leading.head, leading.tail + third);
}

/// An angle as quadrant * pi / 2 + rest, give or take whole turns, with |rest| <= pi / 4.
struct ReducedAngle {
  Expr quadrant;
  Pair rest;
};

/// Payne and Hanek's reduction, in integers: it is as accurate for the largest float as for a small one.
ReducedAngle reduce_angle(const Expr& magnitude) {
  const Format format(magnitude);
  const Expr bits = bits_of(magnitude);
  const Expr significand = low_bits(bits, format.mantissa_bits) | (int64_t{1} << format.mantissa_bits);
  const std::array<Expr, 3> window = two_over_pi_window(format, bits >> format.mantissa_bits);

  const Expr partial = significand * window[1];
  const Expr lower = partial + multiply_high(significand, window[2]);
  const Expr carry = cast(format.word, lt(lower, partial));
  const Expr upper = significand * window[0] + multiply_high(significand, window[1]) + carry;
  const Expr quadrant = ((upper >> (format.width - 3)) + 1) >> 1;
  const Pair rest = wide_product(signed_fraction(format, upper, lower), half_pi_like(magnitude));

  const Expr small = lt(magnitude, like(magnitude, std::numbers::pi / 4));
  const Expr head = select(is_finite(magnitude), rest.head, nan_like(magnitude));
  return {select(small, constant_bits(format.word, 0), quadrant),
          {select(small, magnitude, head), select(small, like(magnitude, 0), rest.tail)}};
}

Expr sin_near_zero(const Pair& r) {
  const Expr z = r.head * r.head;
  return r.head + mul_add(r.head * z, polynomial(z, Format(z).pick(kSinF32, kSinF64)), r.tail);
}

Expr cos_near_zero(const Pair& r) {
  const Expr z = r.head * r.head;
  return mul_add(z, polynomial(z, Format(z).pick(kCosF32, kCosF64)), -r.head * r.tail) + 1;
}

/// sin(quadrant * pi / 2 + rest)
Expr sin_in_quadrant(const Expr& quadrant, const Pair& rest) {
  const Expr value = select(eq(quadrant & 1, 0), sin_near_zero(rest), cos_near_zero(rest));
  return select(eq(quadrant & 2, 0), value, -value);
}

/// The angle from 0 to pi / 2 whose tangent is `ratio`, or where `steep` its reciprocal. `ratio` is from 0 to 1.
Expr first_quadrant_angle(const Expr& ratio, const Expr& steep) {
  const Expr z = ratio * ratio;
  const Expr angle = mul_add(ratio * z, polynomial(z, Format(z).pick(kAtanF32, kAtanF64)), ratio);
  const Pair half_pi = half_pi_like(ratio);
  return select(steep, half_pi.head - (angle - half_pi.tail), angle);
}

}  // namespace

Expr define_sin(const Expr& x) {
  const ReducedAngle angle = reduce_angle(abs(x));
  return times_sign(sin_in_quadrant(angle.quadrant, angle.rest), x);
}

Expr define_cos(const Expr& x) {
  const ReducedAngle angle = reduce_angle(abs(x));
  return sin_in_quadrant(angle.quadrant + 1, angle.rest);
}

Expr define_tan(const Expr& x) {
  const ReducedAngle angle = reduce_angle(abs(x));
  const Expr sine = sin_near_zero(angle.rest);
  const Expr cosine = cos_near_zero(angle.rest);
  const Expr even = eq(angle.quadrant & 1, 0);
  return times_sign(select(even, sine, -cosine) / select(even, cosine, sine), x);
}

Expr define_atan(const Expr& x) {
  const Expr magnitude = abs(x);
  const Expr steep = gt(magnitude, 1);
  return times_sign(first_quadrant_angle(select(steep, 1 / magnitude, magnitude), steep), x);
}

Expr define_atan2(const Expr& y, const Expr& x) {
  const Expr rise = abs(y);
  const Expr run = abs(x);
  // Two zeros and two infinities have no quotient.
  const Expr ratio = select(eq(rise, run), cast(x.type(), gt(run, 0)), min(rise, run) / max(rise, run));
  const Expr angle = first_quadrant_angle(ratio, gt(rise, run));
  const Pair half_pi = half_pi_like(x);
  return times_sign(select(has_sign_bit(x), half_pi.head * 2 - (angle - half_pi.tail * 2), angle), y);
}

}  // namespace isorun::compiler::math
