#pragma once

#include "compiler/ops/dimensions.h"

/// These work on the matrices in the last two dimensions, a row or column at a time.
namespace isorun::compiler::ops {

struct Triangle {
  /// Which half of the matrix is read.
  bool is_lower = true;
  /// Whether the diagonal is taken as ones, and not read.
  bool has_unit_diagonal = false;
};

Tensor transpose_matrices(Builder& b, const Tensor& x);

/// The x for which `matrix` times x is `right`.
Tensor solve_triangular(Builder& b, const Tensor& matrix, const Triangle& triangle, const Tensor& right);

/// The lower triangular L for which L times its transpose is `x`, of which the lower half is read. It holds NaN if `x`
/// is not positive definite.
Tensor cholesky(Builder& b, const Tensor& x);

}  // namespace isorun::compiler::ops
