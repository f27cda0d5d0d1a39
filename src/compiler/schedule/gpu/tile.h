#pragma once

#include "compiler/schedule/gpu/operand.h"

/// Matrices in shared memory, and how a group's threads fill and read them.
namespace isorun::compiler::schedule {

/// A matrix in shared memory. Neighbouring lines start in different banks, since they are padded or swizzled.
struct TileLayout {
  int lines = 1;
  int length = 1;
  int pitch = 1;
  /// Unless 0, it is cut into panels of lines of this length, each laid out as WarpgroupMultiply reads them. `pitch` is
  /// then `length`.
  int panel = 0;

  int elements() const { return lines * pitch; }
};

/// A tile for a matrix unit, whose lines lie along K or along M or N.
TileLayout padded_layout(DType type, bool is_k_major, int mn, int k);

/// A matrix that starts at `start` in a Shared memory of the kernel.
struct SharedTile {
  int buffer = 0;
  Expr start;
  TileLayout layout;

  Expr address(const Expr& line, const Expr& place) const;
};

/// Place number `flat` of a grid that is gone through down a band of rows, and then across.
std::array<Expr, 2> place_in_bands(Writer& writer, const Expr& flat, const Expr& rows, const Expr& columns,
                                   int64_t band);

/// One thread's turn at a matrix that the group covers in vectors.
struct Share {
  Expr line;
  Expr place;
  Expr valid;
};

/// How many turns a thread takes to cover `lines` lines of `length` in vectors of `width`, and one of them.
int trips_over(Writer& writer, int lines, int length, int width);
Share share_of(Writer& writer, int lines, int length, int width, const Expr& trip);

/// Starts to fill `tile` with the part of `operand` that begins at `mn` and `k`, or with zeros unless `wanted`.
/// Copies are under way when this returns. The rest is in registers, and the stores added to `pending` finish the job.
void fetch_tile(Writer& writer, const MatrixOperand& operand, const ExprMap& batch, const Expr& mn, const Expr& k,
                const Expr& wanted, const SharedTile& tile, Stores& pending);

/// Adds to `stores` the thread's part in filling `tile` with the part of `operand` that begins at `mn` and `k`,
/// with their loads still to be done. Past the end of M or N the last line is repeated, which needs no mask.
void add_tile_stores(Writer& writer, const MatrixOperand& operand, const ExprMap& batch, const Expr& mn, const Expr& k,
                     const SharedTile& tile, Stores& stores);

/// Writes out accumulators that a subgroup holds as a row of MatrixMultiply's results, end to end in `fragments`.
void store_fragments(Writer& writer, const kernel::Values& fragments, const SharedTile& tile, const Expr& lane,
                     const Expr& row, const Expr& column);

/// An AsyncCopy of `source`, a Load of `width` lanes, to `address` of shared memory.
void start_copy(Writer& writer, const Expr& source, int buffer, const Expr& address, int width, bool streams = false);

}  // namespace isorun::compiler::schedule
