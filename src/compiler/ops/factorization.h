#pragma once

#include "compiler/ops/dimensions.h"

/// Factorisations of the real matrices in the last two dimensions, in the forms that LAPACK gives them.
namespace isorun::compiler::ops {

struct LuFactors {
  /// U, and below the diagonal L, whose own diagonal is ones.
  Tensor matrices;
  /// I32: the row that each step swapped its own with, from 0.
  Tensor pivots;
};

/// With partial pivoting.
LuFactors factor_lu(Builder& b, const Tensor& x);
/// For each of `rows` rows of the factors, the row of the matrix that it came from.
Tensor pivots_to_permutation(Builder& b, const Tensor& pivots, const Expr& rows);

struct QrFactors {
  /// R, and below the diagonal Householder's vectors, which start with a 1 that is not stored.
  Tensor matrices;
  /// The factor of each vector's reflection.
  Tensor scales;
};

QrFactors factor_qr(Builder& b, const Tensor& x);
/// The first `columns` columns of Q.
Tensor multiply_reflections(Builder& b, const QrFactors& factors, const Expr& columns);

struct Eigensystem {
  /// As columns.
  Tensor vectors;
  /// In rising order.
  Tensor values;
};

/// Of symmetric matrices, of which the lower half is read.
Eigensystem symmetric_eigensystem(Builder& b, const Tensor& x);

struct SingularFactors {
  /// The vectors of both sides are columns.
  Tensor left;
  /// In falling order.
  Tensor values;
  Tensor right;
};

/// With `is_full`, both sides are square. The shape must say which side is the longer.
SingularFactors factor_singular(Builder& b, const Tensor& x, bool is_full);

}  // namespace isorun::compiler::ops
