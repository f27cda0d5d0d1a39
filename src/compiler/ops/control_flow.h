#pragma once

#include "compiler/ops/dimensions.h"

namespace isorun::compiler::ops {

/// The one element of a Bool tensor as a host value, read back at run time if it is not known before.
Expr read_condition(Builder& b, const Tensor& x);

/// What `arm` gives for the first of `conditions`, Bool host values, that holds; or for their count if none does.
Tensors first_that_holds(Builder& b, const Exprs& conditions, FunctionRef<Tensors(size_t)> arm);

/// Passes `state` through `body` for each trip from 0 up to `count`, a host value. `body` keeps types and ranks.
Tensors repeat(Builder& b, const Expr& count, const Tensors& state,
               FunctionRef<Tensors(const Expr& trip, const Tensors& state)> body);

}  // namespace isorun::compiler::ops
