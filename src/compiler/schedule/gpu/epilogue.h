#pragma once

#include "compiler/schedule/gpu/tile.h"

namespace isorun::compiler::schedule {

/// The part of a matrix that one group computes. Arrays have the rows first and the columns second.
struct ResultTile {
  /// Places every axis of the epilogue but the rows and columns.
  ExprMap batch;
  std::array<Exprs, 2> axes;
  std::array<Expr, 2> corner;
  std::array<int, 2> size;
  /// For a TileEpilogue, where the accumulators will be: `slices` matrices of `size`, one below the other, that are to
  /// be added up.
  SharedTile accumulators;
  int slices = 1;

  /// Whether the first store of `epilogue` is contiguous along the rows (0) or the columns (1).
  bool is_dense(const Stores& epilogue, int which) const;
  /// The stores of `epilogue` for `lanes` neighbours along `inner`, from the place `local` on, where `valid` holds.
  /// `sum` maps the epilogue's Variable to their sums.
  Stores place(const Stores& epilogue, const ExprMap& sum, const std::array<Expr, 2>& local, int inner, int lanes,
               Expr valid) const;
};

/// Runs an epilogue over a tile of accumulators in shared memory, in whole vectors along the output.
class TileEpilogue {
 public:
  /// `epilogue` sees each sum as the Variable `sum`. It and `writer` must outlive this.
  TileEpilogue(Writer& writer, const Stores& epilogue, const Expr& sum, ResultTile tile);

  /// A short epilogue reads its own inputs here, so that their latency passes while the accumulators are made.
  void read_inputs();
  /// After read_inputs, and after a barrier that follows the writing of the accumulators.
  void write();

 private:
  Stores stores(const Expr& first_trip, int trips) const;
  Expr total_at(const Expr& row, const Expr& column) const;

  Writer& writer_;
  const Stores& epilogue_;
  Expr sum_;
  ResultTile tile_;
  /// Whether vectors lie along M (0) or N (1), and their lanes.
  int inner_ = 1;
  int width_ = 1;
  int trips_ = 1;
  /// How many vectors a thread has in flight.
  int trips_at_once_ = 1;
  /// All the stores of a short epilogue.
  Stores ready_;
};

/// Does now up to `most` loads of `values`: those that do not read `excluded` and depend on no other load. Gives what
/// stands for each.
ExprMap load_early(Writer& writer, const Exprs& values, size_t most, int excluded = -1);

}  // namespace isorun::compiler::schedule
