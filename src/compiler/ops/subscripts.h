#pragma once

#include "compiler/ops/indexing.h"

/// NumPy's advanced indexing. Each of `indices` is undefined, which keeps a dimension whole; integers, which pick along
/// one; or Bool, which picks along as many as it has. The indices are broadcast together. Their dimensions take the
/// place of those that they pick along if these are neighbours, and else come first.
namespace isorun::compiler::ops {

Tensor read_subscripts(Builder& b, const Tensor& x, const Tensors& indices);

/// `x` with `values`, which are broadcast, written or else added at those places.
Tensor write_subscripts(Builder& b, const Tensor& x, const Tensors& indices, const Tensor& values, bool adds);

/// `x` with the first elements of `source` at the places where `mask`, which is broadcast, holds.
Tensor fill_in_order(Builder& b, const Tensor& x, const Tensor& mask, const Tensor& source);

}  // namespace isorun::compiler::ops
