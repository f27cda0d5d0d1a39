#include "compiler/schedule/gpu/tiling.h"

#include <algorithm>
#include <optional>

#include "compiler/schedule/gpu/cooperative.h"
#include "compiler/schedule/gpu/cost.h"
#include "format/target/matrix_instructions.h"

namespace isorun::compiler::schedule {
namespace {

/// Lists every tiling of a few plain forms that fits the target.
class Search {
 public:
  Search(const MatrixProduct& product, const Target& target, const ProductSizes& sizes)
      : product_(product), target_(target), sizes_(sizes), model_(product, target, sizes) {}

  std::vector<GpuTiling> run() {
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
    if (can_be_wide()) try_wide();
    return std::move(found_);
  }

 private:
  /// Pairs of a worker's tile and a number of workers, along one side.
  std::vector<std::pair<int, int>> side_options(int which) const {
    const bool unit = product_.uses_matrix_unit();
    // A thread reads four neighbours at once, so only rows that it reads one by one may come in any number.
    std::vector<int> tiles = {4, 8};
    if (which == 0 && product_.factors[which].along_depth) tiles = {2, 4, 5, 6, 7, 8};
    if (unit) tiles = {16, 32, 48, 64};
    if (unit && emulates_matrices(target_)) tiles = {16};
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
    const int least = std::max(tiling.slices * (tiling.is_wide ? kWideDepth : worker_depth(product_)), 8);
    for (tiling.depth = least; tiling.depth <= 256; tiling.depth *= 2) {
      const int64_t all_steps = divide_up(sizes_.depth, tiling.depth);
      for (const int splits : {1, 2, 3, 4, 6, 8, 9, 12, 16, 32, 64}) {
        const int64_t steps = divide_up(all_steps, splits);
        if (splits > 1 &&
            (steps * (splits - 1) >= all_steps || model_.tiles(tiling) * splits > 4 * target_.compute_units))
          continue;
        tiling.splits = splits;
        if (target_.has(feature::kAsyncCopy)) {
          try_stages(tiling, steps);
        } else {
          try_holding(tiling, steps);
        }
      }
      if (all_steps == 1) break;
    }
  }

  void try_stages(GpuTiling tiling, int64_t steps) {
    const bool copies = product_.factors[0].is_copy && product_.factors[1].is_copy;
    const bool at_once = steps == 1 && product_.depth.is_constant();
    for (const int stages : {1, 2, 3, 4, 5, 6, 8}) {
      if ((stages == 1) != at_once || stages > (copies ? steps + 1 : 2)) continue;
      tiling.stages = stages;
      for (tiling.lag = 0; tiling.lag <= (tiling.is_wide && stages > 2 ? 1 : 0); ++tiling.lag) consider(tiling);
    }
  }

  void try_holding(GpuTiling tiling, int64_t steps) {
    const int most_held = product_.depth.is_constant() && target_.loop_budget == 0 ? 4 : 1;
    for (tiling.held = 1; tiling.held <= most_held; ++tiling.held) {
      if (steps % tiling.held != 0) continue;
      for (tiling.stages = 1; tiling.stages <= std::min<int64_t>(steps, 2); ++tiling.stages) consider(tiling);
    }
  }

  bool can_be_wide() const {
    return find_matrix_instruction(target_, MatrixUnit::Warpgroup, product_.tile_type, product_.tile_type) &&
           product_.warp == WarpProducts::Half && product_.depth.is_constant() && product_.factors[0].along_depth &&
           product_.factors[1].along_depth;
  }

  void try_wide() {
    GpuTiling tiling{.worker_threads = kWideThreads, .is_wide = true};
    for (const int columns : {16, 32, 48, 64, 96, 128, 144, 160, 192, 224, 256}) {
      if (columns > 16 && columns >= 2 * sizes_.sides[1]) break;
      for (const auto& [workers, slices] : {std::pair{1, 1}, {2, 1}, {3, 1}, {4, 1}, {1, 2}, {2, 2}, {1, 4}}) {
        if (workers > divide_up(sizes_.sides[0], kWideRows)) continue;
        tiling.worker_tile = {kWideRows, columns};
        tiling.workers = {workers, 1};
        tiling.slices = slices;
        try_depths(tiling);
      }
    }
  }

  void consider(const GpuTiling& tiling) {
    if (model_.fits(tiling)) found_.push_back(tiling);
  }

  const MatrixProduct& product_;
  const Target& target_;
  ProductSizes sizes_;
  GpuCostModel model_;
  std::vector<GpuTiling> found_;
};

}  // namespace

std::string GpuTiling::name() const {
  return format("{}_{}x{}x{}_workers{}x{}x{}_stages{}.{}.{}_split{}", is_wide ? "wgmma" : "gemm", tile(0), tile(1),
                depth, workers[0], workers[1], slices, stages, held, lag, splits);
}

TileLayout factor_layout(const MatrixProduct& product, const GpuTiling& tiling, int which) {
  if (tiling.is_wide) return {tiling.tile(which), tiling.depth, tiling.depth, true};
  const Factor& factor = product.factors[which];
  if (product.uses_matrix_unit())
    return padded_layout(product.tile_type, factor.along_depth, tiling.tile(which), tiling.depth);
  if (factor.along_depth) return {tiling.tile(which), tiling.depth, tiling.depth + 16 / byte_size(product.tile_type)};
  return {tiling.depth, tiling.tile(which), tiling.tile(which)};
}

TileLayout sums_layout(const MatrixProduct& product, const GpuTiling& tiling) {
  return {tiling.slices * tiling.tile(0), tiling.tile(1), tiling.tile(1) + (product.uses_matrix_unit() ? 8 : 0)};
}

std::vector<Variants<GpuTiling>> list_gpu_tilings(const MatrixProduct& product, const Target& target, size_t most) {
  const auto scaled = [&](double scale) {
    const auto [batch, rows] = scaled_sizes(product.batch, product.rows, scale);
    return ProductSizes{batch, {rows, typical_size(product.columns)}, typical_size(product.depth)};
  };
  const std::vector<GpuTiling> usual = Search(product, target, scaled(1)).run();
  if (usual.empty()) return {};
  const auto fastest = [&](const std::vector<GpuTiling>& tilings, double scale) {
    const GpuCostModel model(product, target, scaled(scale));
    return least_by<GpuTiling>(tilings, [&](const GpuTiling& tiling) { return model.cycles(tiling); });
  };
  const GpuTiling typical = fastest(usual, 1);
  const auto best = [&](double scale) {
    const std::vector<GpuTiling> tilings =
        scale == 1 ? std::vector<GpuTiling>() : Search(product, target, scaled(scale)).run();
    return tilings.empty() ? typical : fastest(tilings, scale);
  };
  const auto cycles = [&](const GpuTiling& tiling, double scale) {
    return GpuCostModel(product, target, scaled(scale)).cycles(tiling);
  };
  // The partial sums of splits take several times the result's memory.
  const auto splits = [](const GpuTiling& tiling) { return tiling.splits > 1; };
  return with_alternatives<GpuTiling>(choose_variants<GpuTiling>(product.batch * product.rows, best, cycles, splits),
                                      most, usual, [&](const GpuTiling& tiling) { return cycles(tiling, 1); });
}

}  // namespace isorun::compiler::schedule
