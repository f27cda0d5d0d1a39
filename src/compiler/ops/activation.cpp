#include "compiler/ops/activation.h"

#include <numbers>

#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::ops {
namespace {

/// By squaring. A negative exponent gives the truncated reciprocal.
Expr integer_power(const Expr& base, const Expr& exponent) {
  const Expr one = like(base, 1);
  const auto has_bit = [&](int bit) { return ne((exponent >> bit) & 1, 0); };
  // From here on an even base gives 0, and the powers of an odd one repeat.
  const int bits = std::min(bit_width(exponent.type()), bit_width(base.type()));
  Expr result = one;
  Expr square = base;
  for (int bit = 0; bit < bits; ++bit) {
    result = select(has_bit(bit), result * square, result);
    square = square * square;
  }
  if (bits < bit_width(exponent.type())) result = select(ne(exponent >> bits, 0), result * square, result);
  return select(lt(exponent, 0), select(eq(abs(base), 1), select(has_bit(0), base, one), like(base, 0)), result);
}

Expr any_power(const Expr& base, const Expr& exponent) {
  if (is_integer(base.type()) && is_integer(exponent.type())) return integer_power(base, exponent);
  const DType type = is_float(base.type()) ? compute_type(base.type()) : DType::F64;
  return cast(base.type(), math::pow(cast(type, base), cast(type, exponent)));
}

}  // namespace

Expr relu(const Expr& x) { return max(x, 0); }

Expr leaky_relu(const Expr& x, const Expr& slope) { return select(lt(x, 0), x * slope, x); }

Expr sign(const Expr& x) {
  return select(gt(x, 0), like(x, 1), is_unsigned(x.type()) ? x : select(lt(x, 0), like(x, -1), x));
}

Expr power(const Expr& base, const Expr& exponent) {
  Expr result = any_power(base, exponent);
  if (exponent.is_constant() || exponent.contains(ExprKind::Axis) || exponent.contains(ExprKind::Variable))
    return result;
  // One exponent for all elements is often a simple one. A schedule may test that once.
  const Expr wide = cast(compute_type(exponent.type()), exponent);
  for (const double simple : {0.5, 3.0, 2.0}) {
    const Expr guess = constant(wide.type(), simple);
    if (is_float(wide.type()) || simple > 1) result = select(eq(wide, guess), any_power(base, guess), result);
  }
  return result;
}

Expr floor_remainder(const Expr& x, const Expr& y) {
  if (!is_float(x.type())) return floor_mod(x, y);
  const Expr rest = math::fmod(x, y);
  return select(eq(rest, 0), math::copysign(rest, y), select(lt(rest, 0) ^ lt(y, 0), rest + y, rest));
}

Expr truncated_remainder(const Expr& x, const Expr& y) { return is_float(x.type()) ? math::fmod(x, y) : x % y; }

Expr elu(const Expr& x, double alpha) { return select(lt(x, 0), like(x, alpha) * math::expm1(x), x); }

Expr celu(const Expr& x, double alpha) { return select(lt(x, 0), like(x, alpha) * math::expm1(x / like(x, alpha)), x); }

Expr thresholded_relu(const Expr& x, double threshold) { return select(gt(x, like(x, threshold)), x, like(x, 0)); }

Expr hard_sigmoid(const Expr& x, double slope, double offset) {
  return clamp(x * like(x, slope) + like(x, offset), 0, 1);
}

Expr hard_swish(const Expr& x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }

Expr swish(const Expr& x, double alpha) { return x * math::sigmoid(x * like(x, alpha)); }

Expr softplus(const Expr& x) { return max(x, 0) + math::log1p(math::exp(-abs(x))); }

Expr softsign(const Expr& x) { return x / (abs(x) + 1); }

Expr mish(const Expr& x) { return x * math::tanh(softplus(x)); }

Expr gelu(const Expr& x) { return x * like(x, 0.5) * (math::erf(x * like(x, std::numbers::sqrt2 / 2)) + 1); }

Expr gelu_tanh(const Expr& x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative x.
  constexpr double kTwiceRootTwoOverPi = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * math::sigmoid(x * mul_add(x * x, like(x, 0.044715 * kTwiceRootTwoOverPi), like(x, kTwiceRootTwoOverPi)));
}

}  // namespace isorun::compiler::ops
