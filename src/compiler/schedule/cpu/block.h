#pragma once

#include "compiler/schedule/cpu/tiling.h"
#include "compiler/schedule/stages.h"

namespace isorun::compiler::schedule {

inline constexpr int64_t kLineBytes = 64;

/// Memory that an epilogue goes through row by row, with its columns side by side.
struct ResultStream {
  int buffer = 0;
  Expr address;
  /// The elements in a line of the cache.
  int64_t line = 1;
  bool is_stored = false;
};

std::vector<ResultStream> find_result_streams(const Writer& writer, const Stores& epilogue, const ContractAxes& axes);

/// The rows and columns of a contraction that one task owns, and their way through the epilogue. Rows and columns are
/// counted from the block's first.
class CpuBlock {
 public:
  /// The columns of a tile: where they start, and how many there are.
  struct Strip {
    Expr start;
    int width = 0;
  };

  /// One task for each place in this shape.
  static Exprs task_shape(const Contraction& group, const ProductShape& shape, const CpuTiling& tiling);

  CpuBlock(Writer& writer, const Contraction& group, const ProductShape& shape, const CpuTiling& tiling);

  const ContractAxes& axes() const { return axes_; }
  const ExprMap& batch() const { return batch_; }
  const Expr& first_column() const { return first_column_; }
  const Expr& row_count() const { return row_count_; }
  const Expr& column_count() const { return column_count_; }

  /// The batch and row axes at a row. Rows past the end repeat the last one.
  ExprMap at_row(const Expr& row);
  /// The same for each row of a tile.
  std::vector<ExprMap> rows_of(const Expr& tile);
  /// With a fixed number of columns the last strip is as narrow as it can be; otherwise it is padded.
  void for_each_strip(FunctionRef<void(const Strip&)> body);

  /// Whether each tile should go from its registers through the epilogue, given that its accumulators are complete.
  bool suits_tiles() const;
  /// A short sum would otherwise wait for the lines that the next tile's epilogue loads and stores.
  void prefetch_next_tile(const std::vector<ExprMap>& rows, const Strip& strip);
  /// Asks for the lines of the epilogue for a tile that is so many rows further on.
  void prefetch_results(const std::vector<ExprMap>& rows, const Strip& strip, int64_t rows_ahead);
  /// `accumulators` are the tile's vectors, row by row. A row that is repeated stores the same values again.
  void finish_tile(const std::vector<ExprMap>& rows, const Strip& strip, const Exprs& accumulators);

  /// Where a sum lies in a scratch array for the whole block.
  Expr sum_address(const Expr& row, const Expr& column) const;
  /// Runs the epilogue over such an array, which it may overwrite.
  void finish_all(int accumulators);

 private:
  std::vector<ExprMap> count_rows(const Expr& first);
  /// Whether `lanes` columns, from a multiple of that many, differ only in the innermost column axis.
  bool keeps_together(int lanes) const;
  /// How many neighbouring columns the one result interleaves along its rows, as a transposed convolution does with its
  /// phases. Otherwise 1.
  int phases() const;
  /// Whether the one result is contiguous along the rows, so that vectors of columns would scatter.
  bool is_transposed() const;
  Stores stores_at(const ExprMap& row, const Expr& column, const Expr& sum, const Expr& valid) const;
  void store_by_columns(int values);

  Writer& writer_;
  const Stores& epilogue_;
  const Expr& sum_;
  const ProductShape& shape_;
  const CpuTiling& tiling_;
  const RegisterTile& tile_;
  ContractAxes axes_;
  ExprMap batch_;
  Expr first_row_;
  Expr first_column_;
  Expr row_count_;
  Expr column_count_;
};

}  // namespace isorun::compiler::schedule
