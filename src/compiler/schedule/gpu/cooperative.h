#pragma once

#include "compiler/schedule/gpu/tile.h"

namespace isorun::compiler::schedule {

/// Whether `target` only emulates cooperative matrices, as lavapipe does. Each operation then becomes long code that is
/// slow to compile, so kernels should have few.
inline bool emulates_matrices(const Target& target) { return target.loop_budget > 0; }

/// Writes a subgroup's operations on cooperative matrices. Their layout is the device's secret, so operands come from
/// shared memory and accumulators go back to it.
class CooperativeUnit {
 public:
  /// `writer` must outlive this, and its target multiply `operands`.
  CooperativeUnit(Writer& writer, DType operands);

  /// The rows of the first operand, or the columns of the second, in one matrix.
  int mn(int which) const { return which == 0 ? instruction_.shape.m : instruction_.shape.n; }
  int k() const { return instruction_.shape.k; }

  kernel::Value zeros();
  /// The matrix of operand `which` that begins at `mn` and `k` of a tile, whose lines are along K if `is_k_major`.
  kernel::Value load(int which, const SharedTile& tile, bool is_k_major, const Expr& mn, const Expr& k);
  kernel::Value add_product(kernel::Value left, kernel::Value right, kernel::Value accumulators);
  void store(kernel::Value accumulators, const SharedTile& tile, const Expr& row, const Expr& column);

 private:
  kernel::Type type_of(kernel::Matrix::Role role) const;

  Writer& writer_;
  MatrixInstruction instruction_;
};

}  // namespace isorun::compiler::schedule
