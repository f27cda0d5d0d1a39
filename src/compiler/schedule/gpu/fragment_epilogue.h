#pragma once

#include "compiler/schedule/gpu/epilogue.h"

namespace isorun::compiler::schedule {

/// Runs an epilogue straight from accumulators that subgroups hold as rows of MatrixMultiply's results. It needs no
/// shared memory and no barrier, so the next tile's operands can be on their way meanwhile.
class FragmentEpilogue {
 public:
  struct Layout {
    /// The subgroup's blocks of 16 rows, by their first row in the tile, and their columns.
    Exprs first_rows;
    int columns = 0;
    /// The thread's place in its subgroup.
    Expr lane;
    /// Above 2, the accumulators already lie in runs of so many columns, as TileCopier can arrange.
    int run = 2;
  };

  /// Each sum has its own copy of the epilogue, which may be so long.
  static constexpr int kMostOperations = 120;
  static int operations(const Stores& epilogue);

  /// The most columns, of a tile that has `columns`, that a thread can store together in up to `bytes`.
  static int longest_run(const Stores& epilogue, const ResultTile& tile, int columns, int bytes);

  /// `epilogue` sees each sum as the Variable `sum`. `writer` must outlive this.
  FragmentEpilogue(Writer& writer, const Stores& epilogue, const Expr& sum, const ResultTile& tile, Layout layout);

  /// Reads now what the epilogue needs of tensors as large as the result, as far as `registers` hold it. The
  /// rest is read while it is written, some steps ahead, as registers come free.
  void read_inputs(int registers);
  /// `accumulators` has a vector for each block.
  void write(const kernel::Values& accumulators);

 private:
  /// The stores of one run in each of the thread's rows, and the Variables for their sums.
  struct Step {
    Exprs sums;
    Stores stores;
    /// What its sums and inputs take.
    int registers = 0;
  };

  Expr first_column(int step) const;
  Expr gather_run(kernel::Value accumulators, int half, int first_pair, int pairs);

  Writer& writer_;
  Layout layout_;
  int run_ = 1;
  std::vector<Step> steps_;
  size_t steps_read_ = 0;
  int spare_registers_ = 0;
};

}  // namespace isorun::compiler::schedule
