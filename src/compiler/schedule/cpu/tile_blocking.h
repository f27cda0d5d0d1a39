#pragma once

#include "compiler/schedule/cpu/dot_scheme.h"
#include "compiler/schedule/cpu/patch.h"

namespace isorun::compiler::schedule {

/// The rows of a band, and the columns of a strip: two tiles each.
inline constexpr int kTileSpan = 2 * kTileLines;

/// How a contraction in tile registers is arranged and cut into tasks.
struct TileBlocking {
  Patch patch;
  /// If tiles load the rows where they lie, the elements from one to the next. Otherwise 0, and tasks copy the patch.
  int64_t row_pitch = 0;
  /// The tiles along a line of the patch.
  int64_t line_tiles = 1;
  /// A task's block, as host values that depend on the number of threads.
  Expr bands = 1;
  Expr strips = 1;
  /// Whether a strip meets all of the block's bands before the next strip starts, rather than the reverse.
  bool strips_first = false;
  /// Whether each operand stays in the first-level cache from one use to the next.
  bool keeps_rows = false;
  bool keeps_weights = false;
};

TileBlocking choose_tile_blocking(const Contraction& group, const DotScheme& scheme, const Target& target);

}  // namespace isorun::compiler::schedule
