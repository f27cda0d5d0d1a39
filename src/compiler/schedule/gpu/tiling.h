#pragma once

#include "compiler/schedule/gpu/tile.h"
#include "compiler/schedule/variants.h"

namespace isorun::compiler::schedule {

/// How a matrix product is cut among groups and threads. Arrays have the rows first and the columns second.
///
/// A worker is a thread, or the subgroups that drive the matrix unit together. A group's workers form `slices` grids of
/// `workers`: all grids cover the group's tile, each for its own share of K.
struct GpuTiling {
  /// The accumulators that one worker keeps in registers.
  std::array<int, 2> worker_tile = {4, 4};
  std::array<int, 2> workers = {1, 1};
  int slices = 1;
  int worker_threads = 1;
  /// The K of one step, and how many steps' tiles are in shared memory at once.
  int k = 16;
  int stages = 2;
  /// On targets without asynchronous copies, how many steps' tiles are on their way to registers at once. It divides
  /// the number of steps. 0 on other targets.
  int held = 0;
  /// How many groups share K. If several, a second launch adds up their accumulators, always in the same order.
  int splits = 1;
  /// In how many bands of rows the accumulators pass through shared memory: 1, or else one for each row of workers.
  int bands = 1;
  /// Whether workers use WarpgroupMultiply, and then how many steps' products may be unfinished when the next begins.
  bool uses_wgmma = false;
  int lag = 0;
  /// Unless 0, groups are persistent and get their operands by tensor copies. Each has so many grids of workers, which
  /// take its tiles in turn.
  int teams = 0;
  /// Whether two such groups take tiles that lie one above the other, and share the fetching of their second operand.
  bool is_paired = false;

  /// Differs between any two tilings.
  std::string name() const;
  int tile(int which) const { return worker_tile[which] * workers[which]; }
  /// How many steps before its product a tile is fetched.
  int ahead() const { return std::max(stages - 1 - lag, 1); }
  int threads() const { return workers[0] * workers[1] * slices * worker_threads; }
};

/// The K that a worker takes at once.
inline int worker_k(const MatrixProduct& product) {
  if (product.cooperative) return std::max(product.cooperative->k, 16);
  if (product.uses_matrix_unit()) return least_k(product.tile_type);
  return is_byte(product.tile_type) ? 16 : 4;
}

/// One stage of an operand.
TileLayout operand_layout(const MatrixProduct& product, const GpuTiling& tiling, int which);
/// A band of the accumulators of all slices, a line for each row of each.
TileLayout accumulator_layout(const MatrixProduct& product, const GpuTiling& tiling);

struct TilingChoice {
  Variants<GpuTiling> variants;
  /// As in Candidate. It is given where several choices are asked for.
  std::string workload;
};

/// Up to `most` candidates, the one that is estimated to be fastest first. None, if no tiling fits the target.
std::vector<TilingChoice> list_gpu_tilings(const MatrixProduct& product, const Stores& epilogue, const Buffers& buffers,
                                           const Target& target, size_t most);

}  // namespace isorun::compiler::schedule
