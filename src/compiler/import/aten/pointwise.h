#pragma once

#include "compiler/import/aten/context.h"

namespace isorun::compiler::import::aten {

/// The type that PyTorch promotes some arguments to.
DType promoted_type(Context& c, Names names);

/// The shape that tensors broadcast to. PyTorch has decided which sizes are 1 while tracing, so all others are equal.
Shape common_shape(Builder& b, const Tensors& operands);

/// Applies `function` to the elements of some tensors and numbers, which are broadcast and keep their types.
Tensor map_elements(Context& c, Names names, FunctionRef<Expr(const Exprs&)> function);

/// The same, with the elements in the type that arithmetic on `type` is done in, which for Bool is U8.
Tensor compute_in(DType type, Context& c, Names names, FunctionRef<Expr(const Exprs&)> function);

/// The same for the type of the result, to which it is then rounded.
Tensor compute(Context& c, Names names, FunctionRef<Expr(const Exprs&)> function);

/// The root of the sum of the squares, neither of which overflows.
Expr hypotenuse(const Expr& x, const Expr& y);

}  // namespace isorun::compiler::import::aten
