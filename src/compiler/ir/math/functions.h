#pragma once

#include "compiler/ir/expr/expr.h"

/// The maths library. Its functions are written in ScalarOps alone, so they fuse, vectorise and agree on every device.
/// They take any float type, and treat infinities, NaN and signed zeros as C does.
namespace isorun::compiler::math {

inline Expr exp(const Expr& x) { return math_call(MathFunction::Exp, {x}); }
inline Expr expm1(const Expr& x) { return math_call(MathFunction::Expm1, {x}); }
inline Expr log(const Expr& x) { return math_call(MathFunction::Log, {x}); }
inline Expr log1p(const Expr& x) { return math_call(MathFunction::Log1p, {x}); }
inline Expr tanh(const Expr& x) { return math_call(MathFunction::Tanh, {x}); }
inline Expr erf(const Expr& x) { return math_call(MathFunction::Erf, {x}); }
inline Expr erfc(const Expr& x) { return math_call(MathFunction::Erfc, {x}); }
inline Expr sin(const Expr& x) { return math_call(MathFunction::Sin, {x}); }
inline Expr cos(const Expr& x) { return math_call(MathFunction::Cos, {x}); }
inline Expr tan(const Expr& x) { return math_call(MathFunction::Tan, {x}); }
inline Expr atan(const Expr& x) { return math_call(MathFunction::Atan, {x}); }
inline Expr atan2(const Expr& y, const Expr& x) { return math_call(MathFunction::Atan2, {y, x}); }
inline Expr fmod(const Expr& x, const Expr& y) { return math_call(MathFunction::Fmod, {x, y}); }

/// Small whole constant exponents become multiplications.
Expr pow(const Expr& x, const Expr& y);

/// exp(x) for an F32 that is not positive, to 2^-22 and as if x had been rounded twice more than a softmax's difference
/// already is. It is 0 below -87.7.
Expr exp_for_softmax(const Expr& x);
/// exp(x) for an F32 that is not positive, in half the operations: good to 2^-15, which is enough for a result that is
/// rounded to a 16-bit float. It is 0 below -87.7.
Expr exp_for_half(const Expr& x);
/// erf(x) for an F32, likewise: good to 2^-14, and exactly 1 from 3.5 on.
Expr erf_for_half(const Expr& x);

/// 1 + erf(x) for an F32, to within 2^-22. The sum hides the last digits of a small erf, so this goes without them.
Expr erf_plus_one(const Expr& x);

/// The x of an F32 expression that is a / (1 + exp(x)); undefined for any other.
Expr logistic_exponent(const Expr& e);
/// a / (1 + exp(x)) and some functions of the library for F32, by a GPU's own instructions. They are good to 2^-15 of
/// their value, or 0 where that is below 2^-126, or that much of a.
Expr native_logistic(const Expr& a, const Expr& x);
Expr native_erf(const Expr& x);
Expr native_erf_plus_one(const Expr& x);
Expr native_exp(const Expr& x);
Expr native_tanh(const Expr& x);
/// Only for x from 0 to 1.
Expr native_log1p(const Expr& x);

Expr sigmoid(const Expr& x);
Expr asin(const Expr& x);
Expr acos(const Expr& x);
Expr sinh(const Expr& x);
Expr cosh(const Expr& x);
Expr asinh(const Expr& x);
Expr acosh(const Expr& x);
Expr atanh(const Expr& x);

Expr ceil(const Expr& x);
Expr trunc(const Expr& x);
Expr copysign(const Expr& magnitude, const Expr& sign);
Expr is_nan(const Expr& x);
Expr is_inf(const Expr& x);

/// Replaces every Math node that has a definition by it, folding it where its operands are constants.
Expr expand_math(const Expr& e);

}  // namespace isorun::compiler::math
