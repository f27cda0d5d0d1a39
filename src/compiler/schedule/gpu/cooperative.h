#pragma once

#include "compiler/schedule/gpu/tile.h"

namespace isorun::compiler::schedule {

/// Whether `target` only emulates cooperative matrices, as lavapipe does. Each operation then becomes long code that is
/// slow to compile, so kernels should have few.
inline bool emulates_matrices(const Target& target) { return target.loop_budget > 0; }

/// Writes a subgroup's operations on cooperative matrices. Their layout is the device's secret, so factors come from
/// shared memory and sums go back to it.
class CooperativeUnit {
 public:
  /// `writer` must outlive this, and its target multiply `factors`.
  CooperativeUnit(Writer& writer, DType factors);

  /// The rows of the first factor, or the columns of the second, in one matrix.
  int side(int which) const { return which == 0 ? instruction_.shape.m : instruction_.shape.n; }
  int depth() const { return instruction_.shape.k; }

  kernel::Value zeros();
  /// The matrix of factor `which` that begins at `side` and `depth` of a tile, whose lines may lie `along_depth`.
  kernel::Value load(int which, const SharedTile& tile, bool along_depth, const Expr& side, const Expr& depth);
  kernel::Value add_product(kernel::Value left, kernel::Value right, kernel::Value sums);
  void store(kernel::Value sums, const SharedTile& tile, const Expr& row, const Expr& column);

 private:
  kernel::Type type_of(kernel::Matrix::Role role) const;

  Writer& writer_;
  MatrixInstruction instruction_;
};

}  // namespace isorun::compiler::schedule
