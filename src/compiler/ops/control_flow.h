#pragma once

#include "compiler/ops/dimensions.h"

namespace isorun::compiler::ops {

/// The one element of a Bool tensor as a host value, read back at run time if it is not known before.
Expr read_condition(Builder& b, const Tensor& x);

/// Passes `state` through `body` for each trip from 0 up to `count`, a host value. `body` keeps types and ranks.
Tensors repeat(Builder& b, const Expr& count, const Tensors& state,
               FunctionRef<Tensors(const Expr& trip, const Tensors& state)> body);

}  // namespace isorun::compiler::ops
