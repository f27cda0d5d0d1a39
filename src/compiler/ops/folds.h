#pragma once

#include "compiler/ops/slices.h"
#include "compiler/ops/window.h"

/// Reductions with any combiner, over several tensors of one shape at once. The combiner is associative and
/// commutative. `init` is folded in as one more element, and need not be its identity.
namespace isorun::compiler::ops {

Tensors fold_dimensions(Builder& b, const Tensors& operands, const Dimensions& dimensions, const Exprs& init,
                        Combiner combine);

/// Adds `gaps` elements of `value` between neighbours along each dimension.
Tensor dilate(Builder& b, const Tensor& x, const Exprs& gaps, const Expr& value);

/// `window` has an axis for each dimension, and explicit padding, which holds `init`.
Tensors fold_each_window(Builder& b, const Tensors& operands, const Window& window, const Exprs& init,
                         Combiner combine);

/// The gradient of pooling. Each window of `x` sends its element of `source` to one of its places: of any two, the
/// earlier if `keeps_first` says so of their elements. What a place is sent is folded.
Tensor select_and_scatter(Builder& b, const Tensor& x, const Window& window,
                          FunctionRef<Expr(const Expr&, const Expr&)> keeps_first, const Tensor& source,
                          const Expr& init, Combiner combine);

}  // namespace isorun::compiler::ops
