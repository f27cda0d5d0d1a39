#pragma once

#include <variant>

#include "compiler/schedule/gpu/tile.h"

/// Hopper's wgmma, which reads its operands straight from shared memory while the threads go on.
namespace isorun::compiler::schedule {

/// A tile that wgmma can read, padded to whole panels.
TileLayout swizzled_layout(DType type, bool is_k_major, int mn, int k);

/// The part of a tile that begins at `mn` and `k`.
struct WgmmaOperand {
  SharedTile tile;
  bool is_k_major = true;
  Expr mn = 0;
  Expr k = 0;
  /// Given where it is not the type of the tile's memory.
  std::optional<DType> type;
};

/// How many operations `start_wgmma` starts for a sum of that length.
inline int wgmma_count(DType type, int terms) { return static_cast<int>(divide_up(terms, line_elements(type))); }

/// Starts to add a product over `terms`, a multiple of least_k, to `accumulators`. `first` is a tile, or pairs of lanes
/// that lie as accumulators do.
kernel::Value start_wgmma(Writer& writer, const std::variant<WgmmaOperand, kernel::Values>& first,
                          const WgmmaOperand& second, int terms, kernel::Value accumulators);

/// `accumulators`, once all but the last `unfinished` operations are done.
kernel::Value finish_wgmma(Writer& writer, kernel::Value accumulators, int unfinished);

}  // namespace isorun::compiler::schedule
