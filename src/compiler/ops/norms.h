#pragma once

#include "compiler/ops/dimensions.h"

/// Norms of vectors, and distances. An order of 0 counts the elements that are not zero, and the infinite orders take
/// the greatest and least magnitude.
namespace isorun::compiler::ops {

/// Over `axes`, which are Index host values, in the compute type.
Tensor vector_norm(Builder& b, const Tensor& x, double order, const Exprs& axes, bool keep_dimensions);

/// [..., m, n]: between the rows of [..., m, k] and those of [..., n, k].
Tensor cross_distances(Builder& b, const Tensor& x, const Tensor& y, double order);

/// Between each row of a matrix and each later one, in row-major order.
Tensor pair_distances(Builder& b, const Tensor& x, double order);

}  // namespace isorun::compiler::ops
