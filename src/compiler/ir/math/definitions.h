#pragma once

#include "compiler/ir/math/floats.h"

/// Each MathFunction in ScalarOps, for F32 and F64. The definitions have no branches and load no tables, those for F32
/// use no 64-bit type, and all keep the bounds of docs/using/numerics.md whether or not MulAdd is fused.
namespace isorun::compiler::math {

// exponential.cpp
Expr define_exp(const Expr& x);
/// 1 / (1 + exp(x)) for F32, in fewer steps than its parts take. A subnormal result may be 0.
Expr define_falling_logistic(const Expr& x);
Expr define_expm1(const Expr& x);
Expr define_tanh(const Expr& x);
Expr define_erf(const Expr& x);
Expr define_erfc(const Expr& x);
/// Rounds so little that a result which the type can hold comes out exactly.
Expr exp_of_pair(const Pair& x);

// logarithm.cpp
Expr define_log(const Expr& x);
Expr define_log1p(const Expr& x);
Expr define_pow(const Expr& x, const Expr& y);

// trigonometric.cpp
Expr define_sin(const Expr& x);
Expr define_cos(const Expr& x);
Expr define_tan(const Expr& x);
Expr define_atan(const Expr& x);
Expr define_atan2(const Expr& y, const Expr& x);

// remainder.cpp
Expr define_fmod(const Expr& x, const Expr& y);

}  // namespace isorun::compiler::math
