#pragma once

#include "compiler/ir/expr/expr.h"

/// Functions of one element. Give them a compute type, as unary_widened does, so that they round once.
namespace isorun::compiler::ops {

// For any number.

Expr relu(const Expr& x);
Expr leaky_relu(const Expr& x, const Expr& slope);
/// -1, 0 or 1; NaN for NaN.
Expr sign(const Expr& x);
/// Any two types; the result has that of `base`. Powers of integers by integers are exact, and wrap.
Expr power(const Expr& base, const Expr& exponent);
/// The remainder with the sign of the divisor.
Expr floor_remainder(const Expr& x, const Expr& y);
/// The remainder with the sign of the dividend.
Expr truncated_remainder(const Expr& x, const Expr& y);

// For floats.

Expr elu(const Expr& x, double alpha);
Expr celu(const Expr& x, double alpha);
Expr thresholded_relu(const Expr& x, double threshold);
Expr hard_sigmoid(const Expr& x, double slope, double offset);
Expr hard_swish(const Expr& x);
Expr swish(const Expr& x, double alpha = 1);
Expr softplus(const Expr& x);
Expr softsign(const Expr& x);
Expr mish(const Expr& x);
Expr gelu(const Expr& x);
/// GELU with tanh in place of erf.
Expr gelu_tanh(const Expr& x);

}  // namespace isorun::compiler::ops
