#include "schedule/gpu_tiling.h"

#include <algorithm>
#include <optional>

#include "schedule/gpu_cost.h"

namespace isorun::schedule {
namespace {

/// Tries every tiling of a few plain forms.
class Search {
 public:
  Search(const MatrixProduct& product, const Target& target, const ProductSizes& sizes)
      : product_(product), target_(target), sizes_(sizes), model_(product, target, sizes) {}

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
  /// Pairs of a worker's tile and a number of workers, along one side.
  std::vector<std::pair<int, int>> side_options(int which) const {
    const bool unit = product_.uses_matrix_unit();
    // A thread reads four neighbours at once, so only rows that it reads one by one may come in any number.
    std::vector<int> tiles = {4, 8};
    if (which == 0 && product_.factors[which].along_depth) tiles = {2, 4, 5, 6, 7, 8};
    if (unit) tiles = {16, 32, 48, 64};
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
        if (splits > 1 &&
            (steps * (splits - 1) >= all_steps || model_.tiles(tiling) * splits > 4 * target_.compute_units))
          continue;
        tiling.splits = splits;
        for (const int stages : {1, 2, 3, 4, 6, 8}) {
          const bool at_once = steps == 1 && product_.depth.is_constant();
          if ((stages == 1) != at_once || stages > (copies ? steps + 1 : 2)) continue;
          tiling.stages = stages;
          consider(tiling);
        }
      }
      if (all_steps == 1) break;
    }
  }

  void consider(const GpuTiling& tiling) {
    if (!model_.fits(tiling)) return;
    const double cost = model_.cycles(tiling);
    if (best_ && cost >= best_cost_) return;
    best_ = tiling;
    best_cost_ = cost;
  }

  const MatrixProduct& product_;
  const Target& target_;
  ProductSizes sizes_;
  GpuCostModel model_;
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

std::vector<TilingChoice> choose_gpu_tilings(const MatrixProduct& product, const Target& target) {
  const auto typical = [](const Expr& size) { return std::max<int64_t>(estimate(size), 1); };
  const auto scaled = [&](int64_t scale) {
    ProductSizes sizes{
        typical(product.batch), {typical(product.rows), typical(product.columns)}, typical(product.depth)};
    (product.batch.is_constant() ? sizes.sides[0] : sizes.batch) *= scale;
    return sizes;
  };
  const std::optional<GpuTiling> usual = Search(product, target, scaled(1)).run();
  if (!usual) return {};
  const Expr work = product.batch * product.rows;
  if (work.is_constant()) return {{*usual}};

  const auto cycles = [&](int64_t scale, const GpuTiling& tiling) {
    return GpuCostModel(product, target, scaled(scale)).cycles(tiling);
  };
  constexpr int64_t kLargeScale = 16;
  constexpr double kWorthAKernel = 1.15;
  const std::optional<GpuTiling> large = Search(product, target, scaled(kLargeScale)).run();
  if (!large || cycles(kLargeScale, *usual) < kWorthAKernel * cycles(kLargeScale, *large)) return {{*usual}};
  int64_t scale = 2;
  while (cycles(scale, *usual) < cycles(scale, *large)) ++scale;
  const Expr is_large = ge(work, typical(work) * scale);
  return {{*usual, !is_large}, {*large, is_large}};
}

}  // namespace isorun::schedule
