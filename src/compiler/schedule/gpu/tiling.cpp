#include "compiler/schedule/gpu/tiling.h"

#include <algorithm>
#include <optional>

#include "compiler/ir/expr/fixed_order.h"
#include "compiler/schedule/gpu/cooperative.h"
#include "compiler/schedule/gpu/cost.h"
#include "compiler/schedule/gpu/persistent.h"
#include "compiler/schedule/gpu/wgmma.h"
#include "compiler/schedule/reproducible/chains.h"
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
    for (const auto& [rows, row_workers] : mn_options(0)) {
      for (const auto& [columns, column_workers] : mn_options(1)) {
        tiling.worker_tile = {rows, columns};
        tiling.workers = {row_workers, column_workers};
        for (tiling.slices = 1; tiling.threads() <= std::min(target_.max_threads, 512); tiling.slices *= 2) {
          if (keeps_chains() ? tiling.slices == 1 && tiling.threads() >= 32
                             : tiling.threads() >= std::min(target_.max_threads, 128))
            try_k_steps(tiling);
        }
      }
    }
    if (can_use_wgmma()) try_wgmma();
    return std::move(found_);
  }

 private:
  /// Pairs of a worker's tile and a number of workers, along M or N.
  std::vector<std::pair<int, int>> mn_options(int which) const {
    const bool unit = product_.uses_matrix_unit();
    // A thread reads four neighbours at once, so only rows that it reads one by one may come in any number.
    std::vector<int> tiles = {4, 8};
    if (which == 0 && product_.operands[which].is_k_major) tiles = {2, 4, 5, 6, 7, 8};
    if (unit) tiles = {16, 32, 48, 64};
    if (unit && emulates_matrices(target_)) tiles = {16};
    std::vector<std::pair<int, int>> options;
    for (const int tile : tiles) {
      for (const int workers : unit ? std::vector{1, 2, 4} : std::vector{4, 8, 16, 32}) {
        if (options.empty() || (tile * workers <= 256 && tile * workers < 2 * sizes_.mn[which])) {
          options.emplace_back(tile, workers);
        }
      }
    }
    return options;
  }

  bool keeps_chains() const { return needs_chains(product_.sum_type, target_); }

  /// Reproducible code may only give each chain a group of its own.
  std::vector<int> split_options() const {
    if (!keeps_chains()) return {1, 2, 3, 4, 6, 8, 9, 12, 16, 32, 64};
    const int64_t chains = divide_up(product_.k.as_int().value_or(0), kChainLength);
    return chains > 1 ? std::vector{1, static_cast<int>(chains)} : std::vector{1};
  }

  void try_k_steps(GpuTiling tiling) {
    const int least =
        std::max(tiling.slices * (tiling.uses_wgmma ? line_elements(product_.tile_type) : worker_k(product_)), 8);
    for (tiling.k = least; tiling.k <= (is_byte(product_.tile_type) ? 512 : 256); tiling.k *= 2) {
      const int64_t all_steps = divide_up(sizes_.k, tiling.k);
      for (const int splits : split_options()) {
        const int64_t steps = splits > 1 && keeps_chains() ? kChainLength / tiling.k : divide_up(all_steps, splits);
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
    const bool copies = product_.operands[0].is_copy && product_.operands[1].is_copy;
    const bool at_once = steps == 1 && product_.k.is_constant();
    for (const int stages : {1, 2, 3, 4, 5, 6, 8}) {
      if ((stages == 1) != at_once || stages > (copies ? steps + 1 : 2)) continue;
      tiling.stages = stages;
      for (tiling.lag = 0; tiling.lag <= (tiling.uses_wgmma && stages > 2 ? 1 : 0); ++tiling.lag) consider(tiling);
    }
  }

  void try_holding(GpuTiling tiling, int64_t steps) {
    const int most_held = product_.k.is_constant() && target_.loop_budget == 0 ? 4 : 1;
    for (tiling.held = 1; tiling.held <= most_held; ++tiling.held) {
      if (steps % tiling.held != 0) continue;
      for (tiling.stages = 1; tiling.stages <= std::min<int64_t>(steps, 2); ++tiling.stages) consider(tiling);
    }
  }

  bool can_use_wgmma() const {
    return find_matrix_instruction(target_, MatrixUnit::Warpgroup, product_.tile_type, product_.tile_type) &&
           product_.warp == WarpProducts::Whole;
  }

  void try_wgmma() {
    GpuTiling tiling{.worker_threads = kWarpgroupThreads, .uses_wgmma = true};
    for (const int columns : {16, 32, 48, 64, 96, 128, 144, 160, 192, 224, 256}) {
      if (columns > 16 && columns >= 2 * sizes_.mn[1]) break;
      if (!product_.operands[1].is_k_major && columns % line_elements(product_.tile_type) != 0) continue;
      for (const auto& [workers, slices] : {std::pair{1, 1}, {2, 1}, {3, 1}, {4, 1}, {1, 2}, {2, 2}, {1, 4}}) {
        if (workers > divide_up(sizes_.mn[0], kWgmmaM)) continue;
        tiling.worker_tile = {kWgmmaM, columns};
        tiling.workers = {workers, 1};
        tiling.slices = slices;
        try_k_steps(tiling);
      }
    }
  }

  void consider(GpuTiling tiling) {
    const int64_t whole = accumulator_layout(product_, tiling).elements() * int64_t{byte_size(product_.sum_type)};
    if (whole > target_.shared_bytes && product_.uses_matrix_unit() && tiling.slices == 1)
      tiling.bands = tiling.workers[0];
    if (model_.fits(tiling)) found_.push_back(tiling);
  }

  const MatrixProduct& product_;
  const Target& target_;
  ProductSizes sizes_;
  GpuCostModel model_;
  std::vector<GpuTiling> found_;
};

/// The costs of tilings by their names, raised for each cheaper one that is alike, so that a short list is varied.
std::unordered_map<std::string, double> rank_for_variety(const std::vector<GpuTiling>& tilings,
                                                         FunctionRef<double(const GpuTiling&)> cycles) {
  std::multimap<double, const GpuTiling*> by_cost;
  for (const GpuTiling& tiling : tilings) by_cost.emplace(cycles(tiling), &tiling);
  std::map<std::array<int, 4>, int> same_tile;
  std::map<std::array<int, 3>, int> same_method;
  std::unordered_map<std::string, double> ranks;
  for (const auto& [cost, tiling] : by_cost) {
    const int method = tiling->teams > 0 ? 2 : tiling->uses_wgmma ? 1 : 0;
    const int twins = same_tile[{method, tiling->tile(0), tiling->tile(1), tiling->splits}]++;
    const int kin = same_method[{method, std::min(tiling->splits, 2), std::min(tiling->slices, 2)}]++;
    ranks[tiling->name()] = cost * (1 + 0.15 * twins + 0.01 * std::min(kin, 30));
  }
  return ranks;
}

}  // namespace

std::string GpuTiling::name() const {
  if (teams > 0)
    return format("persistent_{}x{}x{}_workers{}x{}{}", tile(0), tile(1), k, workers[0], teams,
                  is_paired ? "_paired" : "");
  return format("{}_{}x{}x{}_workers{}x{}x{}_stages{}.{}.{}_split{}", uses_wgmma ? "wgmma" : "gemm", tile(0), tile(1),
                k, workers[0], workers[1], slices, stages, held, lag, splits);
}

TileLayout operand_layout(const MatrixProduct& product, const GpuTiling& tiling, int which) {
  const MatrixOperand& operand = product.operands[which];
  if (tiling.uses_wgmma) return swizzled_layout(product.tile_type, operand.is_k_major, tiling.tile(which), tiling.k);
  if (product.uses_matrix_unit())
    return padded_layout(product.tile_type, operand.is_k_major, tiling.tile(which), tiling.k);
  if (operand.is_k_major) return {tiling.tile(which), tiling.k, tiling.k + 16 / byte_size(product.tile_type)};
  return {tiling.k, tiling.tile(which), tiling.tile(which)};
}

TileLayout accumulator_layout(const MatrixProduct& product, const GpuTiling& tiling) {
  return {tiling.slices * tiling.tile(0) / tiling.bands, tiling.tile(1),
          tiling.tile(1) + (product.uses_matrix_unit() ? 8 : 0)};
}

std::vector<TilingChoice> list_gpu_tilings(const MatrixProduct& product, const Stores& epilogue, const Buffers& buffers,
                                           const Target& target, size_t most) {
  const auto scaled = [&](double scale) {
    const auto [batch, rows] = scaled_sizes(product.batch, product.rows, scale);
    return ProductSizes{
        batch,
        {std::clamp(rows, product.wanted_rows.low, product.wanted_rows.high), typical_size(product.columns)},
        typical_size(product.k)};
  };
  const PersistentTilings persistent(product, epilogue, buffers, target);
  const auto list = [&](double scale) {
    std::vector<GpuTiling> tilings = Search(product, target, scaled(scale)).run();
    std::ranges::copy(persistent.list(scaled(scale)), std::back_inserter(tilings));
    return tilings;
  };
  const auto rate = [&](const GpuTiling& tiling, double scale, auto use) {
    const GpuCostModel model(product, target, scaled(scale));
    return tiling.teams > 0 ? use(persistent.work(tiling, scaled(scale))) : use(model.work(tiling), model.kind(tiling));
  };
  const auto cycles = [&](const GpuTiling& tiling, double scale) {
    return rate(tiling, scale, [](const auto&... work) { return compiler::schedule::cycles(work...); });
  };
  const std::vector<GpuTiling> usual = list(1);
  if (usual.empty()) return {};
  const auto fastest = [&](const std::vector<GpuTiling>& tilings, double scale) {
    return least_by<GpuTiling>(tilings, [&](const GpuTiling& tiling) { return cycles(tiling, scale); });
  };
  const GpuTiling typical = fastest(usual, 1);
  const auto best = [&](double scale) {
    const bool is_typical = scaled(scale).batch == scaled(1).batch && scaled(scale).mn == scaled(1).mn;
    const std::vector<GpuTiling> tilings = is_typical ? std::vector<GpuTiling>() : list(scale);
    return tilings.empty() ? typical : fastest(tilings, scale);
  };
  // The partial accumulators of splits take several times the result's memory.
  const auto splits = [&](const GpuTiling& tiling) {
    return tiling.splits > 1 && product.wanted_rows.high == Interval().high;
  };
  const Variants<GpuTiling> chosen = choose_variants<GpuTiling>(product.batch * product.rows, best, cycles, splits);
  if (most == 1) return {{chosen}};

  const auto ranks = rank_for_variety(usual, [&](const GpuTiling& tiling) { return cycles(tiling, 1); });
  std::vector<TilingChoice> choices;
  for (const Variants<GpuTiling>& variants : with_alternatives<GpuTiling>(
           chosen, most, usual, [&](const GpuTiling& tiling) { return ranks.at(tiling.name()); })) {
    choices.push_back({variants, rate(variants[0].choice, 1, [](const auto&... work) { return to_string(work...); })});
  }
  return choices;
}

}  // namespace isorun::compiler::schedule
