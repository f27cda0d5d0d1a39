#include <cmath>
#include <numbers>

#include "compiler/ir/math/coefficients.h"
#include "compiler/ir/math/definitions.h"
#include "compiler/ir/math/functions.h"

namespace isorun::compiler::math {
namespace {

using namespace coefficients;

/// A positive finite number as (1 + fraction) * 2^exponent, with 1 + fraction between sqrt(1/2) and sqrt(2).
struct Decomposed {
  Expr fraction;
  Expr exponent;
};

Decomposed decompose(const Expr& x) {
  const Format format(x);
  const Expr subnormal = lt(x, like(x, std::ldexp(1.0, 1 - format.bias)));
  const Expr bits = bitcast(format.signed_word, select(subnormal, x * std::ldexp(1.0, format.width), x));
  const Expr exponent = (bits - bitcast(format.signed_word, like(x, std::numbers::sqrt2 / 2))) >> format.mantissa_bits;
  return {bitcast(format.type, bits - (exponent << format.mantissa_bits)) - 1,
          cast(format.type, cast(DType::I32, exponent)) - select(subnormal, like(x, format.width), like(x, 0))};
}

/// log(x) with enough spare digits to be multiplied by any exponent that keeps a power finite.
Pair wide_log(const Expr& x) {
  const Format format(x);
  const auto [f, exponent] = decompose(x);
  const Expr two = like(x, 2);

  // s = f / (2 + f)
  const Pair divisor = exact_ordered_sum(two, f);
  const Expr quotient = f / divisor.head;
  const Pair back = wide_product(quotient, divisor.head);
  const Pair s = {quotient, mul_add(-quotient, divisor.tail, (f - back.head) - back.tail) / divisor.head};

  // log(1 + f) = s * (2 + z * (2/3 + z * P(z)))
  const Pair z = wide_product(s, s);
  const Pair two_thirds = pair_like(x, format.pick(kTwoThirdsF32, kTwoThirdsF64));
  const Expr series = polynomial(z.head, format.pick(kPreciseLogF32, kPreciseLogF64));
  const Pair inner = wide_product(z, exact_ordered_sum(two_thirds.head, mul_add(z.head, series, two_thirds.tail)));
  const Pair outer = exact_ordered_sum(two, inner.head);
  const Pair of_fraction = wide_product(s, Pair{outer.head, outer.tail + inner.tail});

  const Pair ln2 = pair_like(x, format.pick(kLn2F32, kLn2F64));
  const Pair sum = exact_ordered_sum(exponent * ln2.head, of_fraction.head);
  return exact_ordered_sum(sum.head, mul_add(exponent, ln2.tail, sum.tail + of_fraction.tail));
}

}  // namespace

Expr define_log(const Expr& x) {
  const Format format(x);
  const auto [f, exponent] = decompose(x);
  const Expr s = f / (f + 2);
  const Expr z = s * s;
  // 2 s = f - s f, so the exact f leads and the rounding of s touches only a correction.
  const Expr correction = s * mul_add(z, polynomial(z, format.pick(kLogF32, kLogF64)), -f);
  const Pair ln2 = pair_like(x, format.pick(kLn2F32, kLn2F64));
  const Expr ordinary = mul_add(exponent, ln2.head, f + mul_add(exponent, ln2.tail, correction));
  const Expr not_positive = select(eq(x, 0), -infinity_like(x), nan_like(x));
  return select(gt(x, 0), select(lt(x, infinity_like(x)), ordinary, x), not_positive);
}

Expr define_log1p(const Expr& x) {
  const Expr sum = x + 1;
  const Expr rough = define_log(sum);
  const Expr lost = x - (sum - 1);
  return select(eq(sum, 1), x, select(is_finite(rough), rough + lost / sum, rough));
}

Expr define_pow(const Expr& x, const Expr& y) {
  const Expr base = abs(x);
  const Expr zero = like(x, 0);
  // Past this exponent every base but 1 overflows or underflows.
  const Expr limit = like(x, 0x1p80);
  const Expr ordinary = exp_of_pair(wide_product(wide_log(base), Pair{clamp(y, -limit, limit), zero}));
  const Expr extreme = select(lt(y, 0) ^ eq(base, 0), zero, infinity_like(x));
  const Expr magnitude = select(eq(base, 0) | is_inf(base), extreme, ordinary);

  const Expr whole = eq(floor(y), y);
  const Expr odd = whole & ne(floor(y * 0.5), y * 0.5);
  const Expr undefined = is_nan(x) | is_nan(y) | (lt(x, 0) & is_finite(x) & !whole);
  const Expr result = select(undefined, nan_like(x), select(odd, times_sign(magnitude, x), magnitude));
  return select(eq(x, 1) | eq(y, 0), like(x, 1), result);
}

}  // namespace isorun::compiler::math
