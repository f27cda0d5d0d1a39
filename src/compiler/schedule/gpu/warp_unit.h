#pragma once

#include "compiler/schedule/gpu/tile.h"

namespace isorun::compiler::schedule {

/// Writes a subgroup's products on MatrixMultiply. Operands are blocks of 16 by least_k, and accumulators are fragments
/// of 16 rows by 8 columns.
class WarpUnit {
 public:
  /// `writer` must outlive this. `lane` is the thread's place in its subgroup.
  WarpUnit(Writer& writer, const std::array<DType, 2>& operands, WarpProducts products, Expr lane)
      : writer_(writer),
        ir_(writer.ir()),
        instruction_(find_matrix_instruction(writer.target(), MatrixUnit::Warp, operands[0], operands[1]).value()),
        products_(products),
        lane_(std::move(lane)) {}

  /// The block of an operand's tile that begins at `mn` and `k`. That of the second operand has two halves of 8
  /// columns.
  kernel::Value read(const MatrixOperand& operand, int which, const SharedTile& tile, const Expr& mn, const Expr& k);

  /// What add_product works on, for accumulators that start as `fragments`; and the fragments that it stands for.
  kernel::Values begin_accumulators(kernel::Values fragments);
  kernel::Values end_accumulators(kernel::Values accumulators, bool began_at_zero);
  /// Adds the product of two blocks to fragment number `place` and the next.
  void add_product(kernel::Value first, kernel::Value second, size_t place, kernel::Values& accumulators);

 private:
  kernel::Value read_floats(const MatrixOperand& operand, int which, const SharedTile& tile, const Expr& mn,
                            const Expr& k);
  kernel::Value multiply(kernel::Value first, kernel::Value second, kernel::Value accumulators);
  kernel::Value number(double value, int lanes = 1);
  /// Half of `block` in TF32, and the rest of that half.
  std::array<kernel::Value, 2> split(kernel::Value block);

  Writer& writer_;
  kernel::Builder& ir_;
  MatrixInstruction instruction_;
  WarpProducts products_;
  Expr lane_;
};

}  // namespace isorun::compiler::schedule
