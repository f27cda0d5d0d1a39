#include "compiler/schedule/gpu/cost.h"

#include <algorithm>

#include "compiler/schedule/reproducible/chains.h"
#include "format/target/registers.h"

namespace isorun::compiler::schedule {
namespace {

/// What a launch costs more where it cannot start before the previous one ends: in itself, and to fetch the code for
/// each sum that a thread keeps.
constexpr double kLateStart = 1500;
constexpr double kLateCode = 40;
/// What a step costs more where its tiles take the place of the last step's.
constexpr double kSecondBarrier = 70;

/// The steps from which a loop of wgmma is bound by how many stages are in flight.
constexpr int64_t kLongLoop = 6;
constexpr int64_t kMostFetches = 40;

double real(int64_t number) { return static_cast<double>(number); }

}  // namespace

int64_t unit_shared_bytes(const Target& target) {
  // An interface that gives a group little shared memory seldom shows all that the compute unit has.
  return target.shared_bytes <= (48 << 10) ? 4 * target.shared_bytes : target.shared_bytes;
}

int64_t GpuCostModel::tiles(const GpuTiling& tiling) const {
  return sizes_.batch * divide_up(sizes_.mn[0], tiling.tile(0)) * divide_up(sizes_.mn[1], tiling.tile(1));
}

int64_t GpuCostModel::steps(const GpuTiling& tiling) const {
  return divide_up(divide_up(sizes_.k, tiling.k), tiling.splits);
}

int64_t GpuCostModel::fetches(const GpuTiling& tiling, int which) const {
  return divide_up(int64_t{tiling.tile(which)} * tiling.k / product_.operands[which].width, tiling.threads());
}

int64_t GpuCostModel::registers(const GpuTiling& tiling) const {
  const auto [rows, columns] = tiling.worker_tile;
  int64_t count = rows * columns / tiling.worker_threads;
  if (tiling.splits == 1 && needs_several_chains(product_.sum_type, product_.k, target_)) count *= 2;
  // Some devices hold each element of a cooperative operand in two threads.
  const int per_register = target_.has(feature::kMatrixFragments) ? 4 : 2;
  count += tiling.uses_wgmma ? 0 : product_.uses_matrix_unit() ? (rows + columns) / per_register : 4 * (rows + columns);
  count = 32 + count * (product_.warp == WarpProducts::Split ? 2 : 1);
  for (const int which : {0, 1}) {
    const MatrixOperand& operand = product_.operands[which];
    const int64_t words = operand.is_copy ? 0 : divide_up(int64_t{operand.width} * byte_size(product_.tile_type), 4);
    count += fetches(tiling, which) * (words * std::max(tiling.held, 1) + 2);
  }
  return count;
}

int64_t GpuCostModel::shared_bytes(const GpuTiling& tiling) const {
  const int64_t stage = operand_layout(product_, tiling, 0).elements() + operand_layout(product_, tiling, 1).elements();
  const int64_t accumulators = accumulator_layout(product_, tiling).elements();
  return std::max(stage * tiling.stages * byte_size(product_.tile_type), accumulators * byte_size(product_.sum_type));
}

int64_t GpuCostModel::resident(const GpuTiling& tiling) const {
  const int64_t by_registers = kUnitRegisters / (registers(tiling) * tiling.threads());
  return std::max<int64_t>(std::min(unit_shared_bytes(target_) / (shared_bytes(tiling) + 1024), by_registers), 1);
}

bool GpuCostModel::fits(const GpuTiling& tiling) const {
  const int64_t held = registers(tiling);
  const int64_t trips = steps(tiling) * (1 + tiling.k / (tiling.slices * worker_k(product_)));
  return shared_bytes(tiling) <= target_.shared_bytes && held <= thread_register_budget(target_) &&
         held * tiling.threads() <= kUnitRegisters && fetches(tiling, 0) + fetches(tiling, 1) <= kMostFetches &&
         (target_.loop_budget == 0 || 2 * trips <= target_.loop_budget);
}

CostKind GpuCostModel::kind(const GpuTiling& tiling) const {
  if (tiling.uses_wgmma) return CostKind::Wgmma;
  constexpr double kManyProducts = 1 << 30;
  const bool is_large = real(sizes_.batch) * real(sizes_.mn[0]) * real(sizes_.mn[1]) * real(sizes_.k) >= kManyProducts;
  if (product_.cooperative) return is_large ? CostKind::LargeCooperative : CostKind::Cooperative;
  if (product_.warp == WarpProducts::Split) return CostKind::SplitF32;
  if (product_.warp == WarpProducts::Tf32) return CostKind::Tf32;
  return product_.uses_matrix_unit() ? CostKind::MatrixUnit : CostKind::Threads;
}

TilingWork GpuCostModel::work(const GpuTiling& tiling) const {
  const int64_t groups = tiles(tiling) * tiling.splits;
  const int64_t unit_groups = divide_up(groups, target_.compute_units);
  TilingWork work = {.steps = real(steps(tiling)),
                     .load = real(unit_groups),
                     .waves = real(divide_up(unit_groups, resident(tiling))),
                     .subgroups = tiling.threads() / 32.0,
                     .products = real(tiling.tile(0)) * tiling.tile(1) * tiling.k,
                     .crowding = real(groups) / real(unit_groups * target_.compute_units),
                     .step_cycles = tiling.held > 0 && tiling.stages == 1 ? kSecondBarrier : 0,
                     .area = real(tiling.tile(0)) * tiling.tile(1),
                     .slices = real(tiling.slices)};
  for (const int which : {0, 1}) {
    const int64_t mn = sizes_.mn[which];
    work.reads += work.products / tiling.worker_tile[which];
    work.fetches += real(fetches(tiling, which));
    work.staged_fetches += product_.operands[which].is_copy ? 0 : real(fetches(tiling, which));
    work.bytes += real(mn) / real(divide_up(mn, tiling.tile(which))) * tiling.k * byte_size(product_.tile_type);
  }
  work.fetch_code = work.fetches * std::max(tiling.held, 1);

  if (tiling.held > 0) {
    work.staged_latencies = steps(tiling) > tiling.held ? 1.0 / tiling.held : 0;
  } else if (tiling.stages > 1) {
    work.staged_latencies = work.staged_fetches > 0 ? 1 : 0;
    work.latencies = work.staged_fetches > 0 ? 0 : 1.0 / tiling.ahead();
  }
  if (tiling.uses_wgmma && steps(tiling) >= kLongLoop && 10 * groups >= 9 * target_.compute_units) {
    work.in_flight = tiling.ahead();
    work.drains = tiling.lag == 0 ? 1 : 0;
    // Beyond two workers, the products are narrow, and read their first operand more often.
    work.repeated_reads = tiling.workers[0] > 2 ? work.products / tiling.worker_tile[1] : 0;
  }
  if (tiling.splits > 1)
    work.partials =
        real(sizes_.batch) * real(sizes_.mn[0]) * real(sizes_.mn[1]) * tiling.splits / target_.compute_units;
  if (!target_.has(feature::kGridDependency)) {
    const double thread_sums = real(tiling.worker_tile[0]) * tiling.worker_tile[1] / tiling.worker_threads;
    work.launch_cycles = thread_sums * kLateCode + (tiling.splits > 1 ? kLateStart : 0);
  }
  return work;
}

}  // namespace isorun::compiler::schedule
