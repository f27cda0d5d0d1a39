#pragma once

#include "compiler/schedule/cpu/dot_scheme.h"

namespace isorun::compiler::schedule {

/// The rows and the chunks of columns that one task of a GEMM by dot products owns, and their way through the epilogue.
/// Rows are counted from the block's first.
class DotBlock {
 public:
  static Expr task_count(const Contraction& group, const DotBlocking& blocking);

  DotBlock(Writer& writer, const Contraction& group, const DotBlocking& blocking);

  const Expr& row_count() const { return row_count_; }

  /// `body` is given a row, and the batch and row axes there.
  void for_each_row(FunctionRef<void(const Expr&, const ExprMap&)> body);
  /// `body` is given the first column of a chunk, and how many it has.
  void for_each_chunk(FunctionRef<void(const Expr&, int64_t)> body);
  /// The number, among those of the whole batch, of the panel of `width` columns that starts at `column`.
  Expr panel_at(const Expr& column, int width) const;

  /// Runs the epilogue along a row of a chunk. `sum_at` is given a place in the chunk, and may use the group's axes.
  void finish_row(const ExprMap& at_row, const Expr& first_column, int64_t width,
                  FunctionRef<Expr(const Expr&)> sum_at);

 private:
  Writer& writer_;
  const Contraction& group_;
  const DotBlocking& blocking_;
  ContractAxes axes_;
  int64_t columns_;
  ExprMap batch_;
  Expr first_row_;
  Expr row_count_;
  Expr first_chunk_;
};

}  // namespace isorun::compiler::schedule
