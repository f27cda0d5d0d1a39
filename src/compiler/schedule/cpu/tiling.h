#pragma once

#include "compiler/schedule/writer.h"

/// How contractions are cut up for registers and caches on targets without workgroups.
namespace isorun::compiler::schedule {

/// Accumulators that stay in registers: `rows` by `vectors` of `lanes` columns.
struct RegisterTile {
  int rows = 1;
  int vectors = 1;
  int lanes = 1;

  int columns() const { return vectors * lanes; }
  /// Cycles for one step of the sum.
  double step_cycles() const;
  /// Cycles for one step of a whole product, whose last panel has only the vectors it needs.
  double step_cycles(int64_t all_rows, int64_t all_columns) const;

  /// Zeros if `is_first`, and otherwise the accumulators so far, from `addresses` of `buffer`.
  Exprs resume(Writer& writer, const Expr& is_first, int buffer, const Exprs& addresses, DType type = DType::F32) const;

  /// `accumulators`, row by row, plus the product of each row's scalar with each vector.
  static Exprs add_step(Writer& writer, const Exprs& scalars, const Exprs& vectors, Exprs accumulators);
  /// The same by dot products: each row has a few steps, and the vectors as many for each of their columns.
  static Exprs add_dots(Writer& writer, const Exprs& rows, const Exprs& vectors, const Exprs& accumulators,
                        bool has_small_pairs = false);
};

/// The fastest tile for a product of that size.
RegisterTile choose_tile(int64_t rows, int64_t columns, DType type, const Target& target);

/// What the tiling of a contraction depends on.
struct ProductShape {
  Expr batch;
  Expr rows;
  Expr columns;
  Exprs summed;
  DType type = DType::F32;
  /// Which operands each task must copy before it can use them.
  bool packs_rows = false;
  bool packs_columns = false;
  /// Whether each slab must be one of reproducible code's chains. See align_with_chains.
  bool slabs_are_chains = false;
};

struct CpuTiling {
  RegisterTile tile;
  /// The second operand lies in panels of this many columns. A tile covers one or more.
  int panel_columns = 1;
  /// A task's block, in tiles.
  int64_t row_tiles = 1;
  int64_t column_tiles = 1;
  /// Summed axes before `cut` are walked one step a slab, that one `chunk` steps a slab, and later ones whole.
  size_t cut = 0;
  int64_t chunk = 1;
  /// The steps in a slab, at most.
  int64_t slab_k = 1;
  /// Whether a tile's rows meet all of the block's columns before the next rows start, rather than the reverse.
  bool rows_first = false;
  /// As shared_cycles gives them.
  double cycles = 0;

  int64_t block_rows() const { return row_tiles * tile.rows; }
  int64_t block_columns() const { return column_tiles * tile.columns(); }
};

/// Up to `most` tilings, one for each register tile, the fastest first.
std::vector<CpuTiling> list_tilings(const ProductShape& shape, const Target& target, size_t most);

/// For a single row, which reads each weight once: several of `general`'s panels at a time, from end to end, if that
/// leaves a task for each of `threads`.
CpuTiling one_row_tiling(const ProductShape& shape, const CpuTiling& general, int threads);

/// The size of the parts when `total` is cut evenly into parts of at most `most`.
int64_t even_part(int64_t total, int64_t most);

}  // namespace isorun::compiler::schedule
