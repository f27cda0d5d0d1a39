#pragma once

#include "compiler/schedule/gpu/tile.h"

namespace isorun::compiler::schedule {

/// Writes a subgroup's products on MatrixMultiply. Factors are blocks of 16 by 16, and sums are fragments of 16 rows by
/// 8 columns.
class WarpUnit {
 public:
  /// `writer` must outlive this. `lane` is the thread's place in its subgroup.
  WarpUnit(Writer& writer, DType operands, WarpProducts products, Expr lane)
      : writer_(writer),
        ir_(writer.ir()),
        instruction_(find_matrix_instruction(writer.target(), MatrixUnit::Warp, operands, operands).value()),
        products_(products),
        lane_(std::move(lane)) {}

  /// The block of a factor's tile that begins at `side` and `depth`. That of the second factor has two halves of 8
  /// columns.
  kernel::Value read(const Factor& factor, int which, const SharedTile& tile, const Expr& side, const Expr& depth);

  /// What add_product works on, for sums that start as `fragments`; and the fragments that it stands for.
  kernel::Values begin_sums(kernel::Values fragments);
  kernel::Values end_sums(kernel::Values sums, bool began_at_zero);
  /// Adds the product of two blocks to fragment number `place` and the next.
  void add_product(kernel::Value first, kernel::Value second, size_t place, kernel::Values& sums);

 private:
  kernel::Value read_floats(const Factor& factor, int which, const SharedTile& tile, const Expr& side,
                            const Expr& depth);
  kernel::Value multiply(kernel::Value first, kernel::Value second, kernel::Value sums);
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
