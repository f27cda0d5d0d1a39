#include "compiler/ir/math/functions.h"

#include <cmath>
#include <numbers>

#include "base/error.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/math/definitions.h"

namespace isorun::compiler::math {
namespace {

constexpr int kLargestMultipliedExponent = 4;

Expr widen(const Expr& x) { return cast(compute_type(x.type()), x); }

/// Applies `formula` in the compute type of `x`, so that a storage-only result is rounded once.
template <typename Formula>
Expr in_compute_type(const Expr& x, const Formula& formula) {
  return cast(x.type(), formula(widen(x)));
}

Expr whole_power(const Expr& x, int exponent) {
  if (exponent < 0) return 1 / whole_power(x, -exponent);
  if (exponent <= 1) return exponent == 0 ? like(x, 1) : x;
  const Expr root = whole_power(x, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * x;
}

/// pow(x, y) for the constant exponents that need no logarithm.
std::optional<Expr> simple_power(const Expr& x, const Expr& y) {
  if (!y.is_constant()) return std::nullopt;
  const double exponent = to_double(y.type(), y.bits());
  if (exponent == 0.5) {
    // Unlike sqrt, pow is positive at -0 and at minus infinity.
    return in_compute_type(x, [](const Expr& v) { return abs(select(is_inf(v), v, sqrt(v))); });
  }
  if (exponent != std::floor(exponent) || std::fabs(exponent) > kLargestMultipliedExponent) return std::nullopt;
  return in_compute_type(x, [&](const Expr& v) { return whole_power(v, static_cast<int>(exponent)); });
}

/// sqrt(1 - x^2), accurate next to 1 too.
Expr other_leg(const Expr& x) { return sqrt((1 - x) * (1 + x)); }

/// From here on 1 and exp(-x) vanish beside exp(x).
Expr exp_dominates(const Expr& magnitude) { return gt(magnitude, 40); }

/// exp(x) / 2, finite even where exp(x) is not.
Expr half_exp(const Expr& x) {
  const Expr root = exp(x * 0.5);
  return root * 0.5 * root;
}

/// log1p(excess), where 1 + excess tends to 2 x. For a large x, whose square may overflow, that is log(x) + ln(2).
Expr log_of_about_twice(const Expr& x, const Expr& excess) {
  const Expr large = gt(x, like(x, 0x1p56));
  return log1p(select(large, x, excess)) + select(large, like(x, std::numbers::ln2), like(x, 0));
}

/// Defines `e` as a whole if it is 1 / (1 + exp(x)), which is what `sigmoid` builds.
Expr define_if_logistic(const Expr& e) {
  const Expr exponent = logistic_exponent(e);
  return exponent.defined() && e.operand(0) == like(e, 1) ? define_falling_logistic(exponent) : e;
}

Expr define(const Expr& call) {
  const Expr& first = call.operands().front();
  const Expr& last = call.operands().back();
  switch (static_cast<MathFunction>(call.id())) {
    case MathFunction::Exp: return define_exp(first);
    case MathFunction::Expm1: return define_expm1(first);
    case MathFunction::Log: return define_log(first);
    case MathFunction::Log1p: return define_log1p(first);
    case MathFunction::Pow: {
      // The exponent may have become a constant since the call was made.
      const std::optional<Expr> simple = simple_power(first, last);
      return simple ? *simple : define_pow(first, last);
    }
    case MathFunction::Tanh: return define_tanh(first);
    case MathFunction::Erf: return define_erf(first);
    case MathFunction::Erfc: return define_erfc(first);
    case MathFunction::Sin: return define_sin(first);
    case MathFunction::Cos: return define_cos(first);
    case MathFunction::Tan: return define_tan(first);
    case MathFunction::Atan: return define_atan(first);
    case MathFunction::Atan2: return define_atan2(first, last);
    case MathFunction::Fmod: return define_fmod(first, last);
    case MathFunction::NativeExp2:
    case MathFunction::NativeDivide: return call;
  }
  internal_error("unknown maths function {}", call.id());
}

}  // namespace

Expr pow(const Expr& x, const Expr& y) {
  const std::optional<Expr> simple = is_float(x.type()) ? simple_power(x, y) : std::nullopt;
  return simple ? *simple : math_call(MathFunction::Pow, {x, y});
}

Expr logistic_exponent(const Expr& e) {
  if (!e.is(ScalarOp::Div) || e.type() != DType::F32 || !e.operand(1).is(ScalarOp::Add)) return {};
  const Exprs& terms = e.operand(1).operands();
  const size_t one = terms[0] == like(e, 1) ? 0 : 1;
  const Expr& call = terms[1 - one];
  const bool is_exp = call.kind() == ExprKind::Math && static_cast<MathFunction>(call.id()) == MathFunction::Exp;
  return is_exp && terms[one] == like(e, 1) ? call.operand(0) : Expr();
}

Expr sigmoid(const Expr& x) {
  return in_compute_type(x, [](const Expr& v) { return 1 / (1 + exp(-v)); });
}

Expr asin(const Expr& x) {
  return in_compute_type(x, [](const Expr& v) { return atan2(v, other_leg(v)); });
}

Expr acos(const Expr& x) {
  return in_compute_type(x, [](const Expr& v) { return atan2(other_leg(v), v); });
}

Expr sinh(const Expr& x) {
  return in_compute_type(x, [](const Expr& v) {
    const Expr t = expm1(abs(v));
    return times_sign(select(exp_dominates(abs(v)), half_exp(abs(v)), (t + t / (t + 1)) * 0.5), v);
  });
}

Expr cosh(const Expr& x) {
  return in_compute_type(x, [](const Expr& v) {
    const Expr e = exp(abs(v));
    return select(exp_dominates(abs(v)), half_exp(abs(v)), (e + 1 / e) * 0.5);
  });
}

Expr asinh(const Expr& x) {
  return in_compute_type(x, [](const Expr& v) {
    const Expr square = v * v;
    return times_sign(log_of_about_twice(abs(v), abs(v) + square / (1 + sqrt(1 + square))), v);
  });
}

Expr acosh(const Expr& x) {
  return in_compute_type(x, [](const Expr& v) {
    const Expr t = v - 1;
    return select(lt(v, 1), nan_like(v), log_of_about_twice(v, t + sqrt(mul_add(t, t, t + t))));
  });
}

Expr atanh(const Expr& x) {
  return in_compute_type(x, [](const Expr& v) { return times_sign(log1p(abs(v) * 2 / (1 - abs(v))) * 0.5, v); });
}

Expr ceil(const Expr& x) {
  return in_compute_type(x, [](const Expr& v) { return -floor(-v); });
}

Expr trunc(const Expr& x) {
  return in_compute_type(x, [](const Expr& v) { return times_sign(floor(abs(v)), v); });
}

Expr copysign(const Expr& magnitude, const Expr& sign) {
  return in_compute_type(magnitude, [&](const Expr& v) { return times_sign(abs(v), cast(v.type(), sign)); });
}

Expr is_nan(const Expr& x) { return ne(x, x); }

Expr is_inf(const Expr& x) {
  const Expr wide = widen(x);
  return eq(abs(wide), infinity_like(wide));
}

Expr expand_math(const Expr& e) {
  if (!e.contains(ExprKind::Math)) return e;
  const Expr rest = transform(e, ExprKind::Scalar, [](const Expr& part) { return define_if_logistic(part); });
  return transform(rest, ExprKind::Math, [](const Expr& call) { return define(call); });
}

}  // namespace isorun::compiler::math
