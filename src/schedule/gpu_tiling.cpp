#include "schedule/gpu_tiling.h"

#include <algorithm>
#include <cmath>

namespace isorun::schedule {
namespace {

/// Sizes with symbols at their hints.
struct Sizes {
  int64_t batch;
  std::array<int64_t, 2> sides;
  int64_t depth;
};

int64_t shared_bytes(const MatrixProduct& product, const GpuTiling& tiling) {
  const int64_t stage = factor_layout(product, tiling, 0).elements() + factor_layout(product, tiling, 1).elements();
  const int64_t factors = stage * tiling.stages * byte_size(product.tile_type);
  const int64_t sums = int64_t{sums_layout(product, tiling).elements()} * byte_size(product.sum_type);
  return product.uses_matrix_unit() ? factors + sums : std::max(factors, sums);
}

class Search {
 public:
  Search(const MatrixProduct& product, const Target& target)
      : product_(product),
        target_(target),
        sizes_{typical(product.batch), {typical(product.rows), typical(product.columns)}, typical(product.depth)} {}

  std::optional<GpuTiling> run() {
    const bool unit = product_.uses_matrix_unit();
    GpuTiling tiling{.worker_threads = unit ? target_.subgroup_size : 1};
    for (const auto& [rows, row_workers] : side_options(0)) {
      for (const auto& [columns, column_workers] : side_options(1)) {
        tiling.worker_tile = {rows, columns};
        tiling.workers = {row_workers, column_workers};
        for (tiling.slices = 1; tiling.threads() <= std::min(target_.max_threads, 512); tiling.slices *= 2) {
          if (tiling.threads() >= std::min(target_.max_threads, 128)) try_depths(tiling);
        }
      }
    }
    return best_;
  }

 private:
  static int64_t typical(const Expr& size) { return std::max<int64_t>(estimate(size), 1); }

  /// Pairs of a worker's tile and a number of workers, along one side.
  std::vector<std::pair<int, int>> side_options(int which) const {
    const bool unit = product_.uses_matrix_unit();
    const std::vector<int> tiles = unit                                                ? std::vector{16, 32, 48, 64}
                                   : which == 0 && product_.factors[which].along_depth ? std::vector{2, 4, 5, 6, 7, 8}
                                                                                       : std::vector{4, 8};
    std::vector<std::pair<int, int>> options;
    for (const int tile : tiles) {
      for (const int workers : unit ? std::vector{1, 2, 4} : std::vector{4, 8, 16, 32}) {
        if (options.empty() || (tile * workers <= 256 && tile * workers < 2 * sizes_.sides[which])) {
          options.emplace_back(tile, workers);
        }
      }
    }
    return options;
  }

  void try_depths(GpuTiling tiling) {
    const bool copies = product_.factors[0].is_copy && product_.factors[1].is_copy;
    const int least = std::max(tiling.slices * worker_depth(product_), 8);
    for (tiling.depth = least; tiling.depth <= 256; tiling.depth *= 2) {
      const int64_t all_steps = divide_up(sizes_.depth, tiling.depth);
      for (const int splits : {1, 2, 3, 4, 6, 8, 9, 12, 16, 32, 64}) {
        const int64_t steps = divide_up(all_steps, splits);
        if (splits > 1 && (steps * (splits - 1) >= all_steps || tiles(tiling) * splits > 4 * target_.compute_units))
          continue;
        tiling.splits = splits;
        for (const int stages : {1, 2, 3, 4, 6}) {
          const bool at_once = steps == 1 && product_.depth.is_constant();
          if ((stages == 1) != at_once || stages > (copies ? steps + 1 : 2)) continue;
          tiling.stages = stages;
          consider(tiling, steps);
        }
      }
      if (all_steps == 1) break;
    }
  }

  int64_t tiles(const GpuTiling& tiling) const {
    return sizes_.batch * divide_up(sizes_.sides[0], tiling.tile(0)) * divide_up(sizes_.sides[1], tiling.tile(1));
  }

  /// The accesses that a thread makes to fetch one step of a factor.
  int64_t fetches(const GpuTiling& tiling, int which) const {
    return divide_up(int64_t{tiling.tile(which)} * tiling.depth / product_.factors[which].width, tiling.threads());
  }

  int64_t registers(const GpuTiling& tiling) const {
    const auto [rows, columns] = tiling.worker_tile;
    int64_t count = 32 + rows * columns / tiling.worker_threads;
    count += product_.uses_matrix_unit() ? (rows + columns) / 2 : 4 * (rows + columns);
    for (const int which : {0, 1}) {
      const Factor& factor = product_.factors[which];
      const int64_t words = factor.is_copy ? 0 : divide_up(factor.width * byte_size(product_.tile_type), 4);
      count += fetches(tiling, which) * (words + 2);
    }
    return count;
  }

  void consider(const GpuTiling& tiling, int64_t steps) {
    // Half of a large shared memory stays free for the next launch, which starts early.
    const int64_t most_bytes = target_.shared_bytes > (128 << 10) ? target_.shared_bytes / 2 : target_.shared_bytes;
    const int64_t bytes = shared_bytes(product_, tiling);
    const int64_t held = registers(tiling);
    if (bytes > most_bytes || held > 240 || held * tiling.threads() > 65536) return;
    if (fetches(tiling, 0) + fetches(tiling, 1) > 40) return;
    const int64_t trips = steps * (1 + tiling.depth / (tiling.slices * worker_depth(product_)));
    if (target_.loop_budget != 0 && 2 * trips > target_.loop_budget) return;

    const int64_t unit_bytes = std::min<int64_t>(4 * target_.shared_bytes, 227 << 10);
    const int64_t resident =
        std::max<int64_t>(std::min(unit_bytes / (bytes + 1024), 65536 / (held * tiling.threads())), 1);
    const double cost = cycles(tiling, steps, resident);
    if (best_ && cost >= best_cost_) return;
    best_ = tiling;
    best_cost_ = cost;
  }

  double cycles(const GpuTiling& tiling, int64_t steps, int64_t resident) const {
    const double rows = tiling.tile(0);
    const double columns = tiling.tile(1);
    const double subgroups = tiling.threads() / 32.0;
    const bool unit = product_.uses_matrix_unit();
    const double products = rows * columns * tiling.depth;
    const double bytes = (rows + columns) * tiling.depth * byte_size(product_.tile_type);
    const double reads = products * (1.0 / tiling.worker_tile[0] + 1.0 / tiling.worker_tile[1]);
    const auto accesses = static_cast<double>(fetches(tiling, 0) + fetches(tiling, 1));

    const double issue = (unit ? products / 1200 : products / 115 + reads / 512) + accesses * subgroups * 1.5;
    const double shared = (unit ? reads / 64 : reads / 56) + bytes / 128;
    const double busy = std::max({issue, shared, bytes / 36}) + 0.2 * (issue + shared);
    const double alone = std::max(80 + issue * (1 + 1.5 / subgroups), 800.0 / std::max(tiling.stages - 1, 1));
    const double finish = rows * columns * (tiling.slices + 2) / 14;

    const auto load = static_cast<double>(divide_up(tiles(tiling) * tiling.splits, target_.compute_units));
    const double waves = std::ceil(load / static_cast<double>(resident));
    const double total =
        waves * 1200 + static_cast<double>(steps) * std::max(load * busy, waves * alone) + load * finish;
    if (tiling.splits == 1) return total;
    const auto partials = static_cast<double>(sizes_.batch * sizes_.sides[0] * sizes_.sides[1] * tiling.splits);
    return total + 2600 + partials * 8 / (36.0 * target_.compute_units);
  }

  const MatrixProduct& product_;
  const Target& target_;
  Sizes sizes_;
  std::optional<GpuTiling> best_;
  double best_cost_ = 0;
};

}  // namespace

TileLayout factor_layout(const MatrixProduct& product, const GpuTiling& tiling, int which) {
  const int padding = 16 / byte_size(product.tile_type);
  if (product.factors[which].along_depth) return {tiling.tile(which), tiling.depth, tiling.depth + padding};
  return {tiling.depth, tiling.tile(which), tiling.tile(which) + (product.uses_matrix_unit() ? padding : 0)};
}

TileLayout sums_layout(const MatrixProduct& product, const GpuTiling& tiling) {
  return {tiling.slices * tiling.tile(0), tiling.tile(1), tiling.tile(1) + (product.uses_matrix_unit() ? 8 : 0)};
}

std::optional<GpuTiling> choose_gpu_tiling(const MatrixProduct& product, const Target& target) {
  return Search(product, target).run();
}

}  // namespace isorun::schedule
