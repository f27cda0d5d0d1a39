#pragma once

#include "compiler/ir/expr/expr.h"

/// Functions of floats beyond the maths library. Give them F32 or F64.
namespace isorun::compiler::ops {

Expr cube_root(const Expr& x);
/// To the nearest whole number; halves go away from zero.
Expr round_away(const Expr& x);
Expr inverse_erf(const Expr& y);

// These cancel or amplify rounding errors, so they compute in F64 whatever their type.

/// log |gamma(x)|
Expr log_gamma(const Expr& x);
Expr digamma(const Expr& x);
/// Derivative number `order` of digamma.
Expr polygamma(const Expr& order, const Expr& x);
/// The sum of (q + k) ^ -s over k from 0.
Expr hurwitz_zeta(const Expr& s, const Expr& q);
/// exp(-|x|) times the modified Bessel function of the first kind and order 1.
Expr scaled_bessel_i1(const Expr& x);

}  // namespace isorun::compiler::ops
