#include "compiler/schedule/gpu/cost.h"

#include <algorithm>
#include <cmath>

#include "compiler/schedule/reproducible/chains.h"
#include "format/target/registers.h"

namespace isorun::compiler::schedule {
namespace {

/// Cycles of one compute unit. They were fitted to some thousands of timed tilings on Hopper GPUs; other GPUs have
/// roughly the same proportions.
struct Costs {
  // Issuing instructions: for a multiply-add, an element read from a tile, a subgroup's fetch, and what a fetch through
  // registers adds to that.
  double multiply;
  double read_issue;
  double fetch;
  double staged_fetch;
  /// Shared memory's bandwidth, for an element read from a tile.
  double shared_read;
  // For a byte fetched: by a compute unit alone, and more when all of them fetch.
  double unit_byte;
  double device_byte;
  // What one group cannot hide: for a step, and as a multiple of its issue time over its subgroups.
  double step;
  double lone;
  // The latency of a copy, and of a fetch through registers.
  double latency;
  double staged_latency;
  // For starting a group, and more for each fetch in its code.
  double start;
  double code;
  // For an element of the tile: to add a slice, to finish it, and the multiple of both that one group cannot hide.
  double sum_slice;
  double sum;
  double lone_sum;
  // For the launch that adds up splits, and for each element that it reads.
  double split;
  double partial;
};

constexpr Costs kMatrixUnit = {.multiply = 0.00059,
                               .read_issue = 0.0011,
                               .fetch = 4.9,
                               .staged_fetch = 1.3,
                               .shared_read = 0.016,
                               .unit_byte = 0.0034,
                               .device_byte = 0.028,
                               .step = 96,
                               .lone = 0.78,
                               .latency = 700,
                               .staged_latency = 1180,
                               .start = 1380,
                               .code = 4.3,
                               .sum_slice = 0.062,
                               .sum = 0.16,
                               .lone_sum = 0.89,
                               .split = 1500,
                               .partial = 0.21};

constexpr Costs kWgmmaUnit = {.multiply = 0.00049,
                              .read_issue = 0,
                              .fetch = 1.0,
                              .staged_fetch = 1.3,
                              .shared_read = 0.008,
                              .unit_byte = 0.0034,
                              .device_byte = 0.014,
                              .step = 96,
                              .lone = 0.3,
                              .latency = 700,
                              .staged_latency = 1180,
                              .start = 1500,
                              .code = 4.3,
                              .sum_slice = 0.062,
                              .sum = 0.1,
                              .lone_sum = 0.89,
                              .split = 900,
                              .partial = 0.21};

/// F32 operands in two parts each, and so three products.
constexpr Costs kSplitUnit = {.multiply = 0.0043,
                              .read_issue = 0.034,
                              .fetch = 1.8,
                              .staged_fetch = 1.3,
                              .shared_read = 0.031,
                              .unit_byte = 0.0027,
                              .device_byte = 0.016,
                              .step = 130,
                              .lone = 2.7,
                              .latency = 300,
                              .staged_latency = 1000,
                              .start = 1290,
                              .code = 4.5,
                              .sum_slice = 0.066,
                              .sum = 0.16,
                              .lone_sum = 1.5,
                              .split = 1300,
                              .partial = 0.13};

/// Those of kSplitUnit, with a third of its products and half of its work on each element.
constexpr Costs kTf32Unit = [] {
  Costs costs = kSplitUnit;
  costs.multiply /= 3;
  costs.read_issue /= 2;
  return costs;
}();

/// Cooperative matrices, with every operand through registers.
constexpr Costs kCooperative = {.multiply = 0.0006,
                                .read_issue = 0.0011,
                                .fetch = 4.6,
                                .shared_read = 0.015,
                                .unit_byte = 0.0023,
                                .device_byte = 0.014,
                                .step = 210,
                                .lone = 3.8,
                                .staged_latency = 510,
                                .start = 440,
                                .code = 3.8,
                                .sum_slice = 0.036,
                                .sum = 0.12,
                                .lone_sum = 0.92,
                                .split = 3300,
                                .partial = 0.23};

constexpr Costs kThreads = {.multiply = 0.0087,
                            .read_issue = 0.0014,
                            .fetch = 3.3,
                            .staged_fetch = 1.5,
                            .shared_read = 0.017,
                            .unit_byte = 0.0034,
                            .device_byte = 0.012,
                            .step = 130,
                            .lone = 0.99,
                            .latency = 310,
                            .staged_latency = 640,
                            .start = 1190,
                            .code = 8,
                            .sum_slice = 0.061,
                            .sum = 0.15,
                            .lone_sum = 4.5,
                            .split = 1380,
                            .partial = 0.13};

/// What a launch costs more where it cannot start before the previous one ends: in itself, and to fetch the code for
/// each sum that a thread keeps.
constexpr double kLateStart = 1500;
constexpr double kLateCode = 40;
/// What a step costs more where its tiles take the place of the last step's.
constexpr double kSecondBarrier = 70;

/// For a loop of wgmma of at least kLongLoop steps: what a step loses by waiting for its own product, and how much
/// longer a stage takes to arrive than its share of the bandwidth explains.
constexpr int64_t kLongLoop = 6;
constexpr double kDrain = 100;
constexpr double kDelivery = 1.6;

constexpr int64_t kMostFetches = 40;

/// The time of work that runs side by side. The slowest part sets it, yet the overlap is never perfect.
double overlapped(double a, double b, double c = 0) { return std::sqrt(a * a + b * b + c * c); }

const Costs& costs_of(const MatrixProduct& product, const GpuTiling& tiling) {
  if (tiling.uses_wgmma) return kWgmmaUnit;
  if (product.cooperative) return kCooperative;
  if (product.warp == WarpProducts::Split) return kSplitUnit;
  if (product.warp == WarpProducts::Tf32) return kTf32Unit;
  return product.uses_matrix_unit() ? kMatrixUnit : kThreads;
}

/// The latency of fetching that falls to each step.
double latency_of(const Costs& costs, const GpuTiling& tiling, int64_t steps, bool is_staged) {
  if (tiling.held > 0) return steps > tiling.held ? costs.staged_latency / tiling.held : 0;
  if (tiling.stages == 1) return 0;
  return is_staged ? costs.staged_latency : costs.latency / tiling.ahead();
}

double real(int64_t number) { return static_cast<double>(number); }

}  // namespace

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
  count += tiling.uses_wgmma ? 0 : product_.uses_matrix_unit() ? (rows + columns) / 2 : 4 * (rows + columns);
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
  // An interface that gives a group little shared memory seldom shows all that the compute unit has.
  const int64_t unit_bytes = target_.shared_bytes <= (48 << 10) ? 4 * target_.shared_bytes : target_.shared_bytes;
  const int64_t by_registers = kUnitRegisters / (registers(tiling) * tiling.threads());
  return std::max<int64_t>(std::min(unit_bytes / (shared_bytes(tiling) + 1024), by_registers), 1);
}

bool GpuCostModel::fits(const GpuTiling& tiling) const {
  const int64_t held = registers(tiling);
  const int64_t trips = steps(tiling) * (1 + tiling.k / (tiling.slices * worker_k(product_)));
  return shared_bytes(tiling) <= target_.shared_bytes && held <= thread_register_budget(target_) &&
         held * tiling.threads() <= kUnitRegisters && fetches(tiling, 0) + fetches(tiling, 1) <= kMostFetches &&
         (target_.loop_budget == 0 || 2 * trips <= target_.loop_budget);
}

double GpuCostModel::cycles(const GpuTiling& tiling) const {
  const Costs& costs = costs_of(product_, tiling);
  const int64_t groups = tiles(tiling) * tiling.splits;
  const int64_t unit_groups = divide_up(groups, target_.compute_units);
  const double load = real(unit_groups);
  const double waves = real(divide_up(unit_groups, resident(tiling)));
  const double subgroups = tiling.threads() / 32.0;

  // One step of one group.
  const double area = real(tiling.tile(0)) * tiling.tile(1);
  const double products = area * tiling.k;
  double reads = 0;
  double accesses = 0;
  double staged = 0;
  double bytes = 0;
  for (const int which : {0, 1}) {
    const int64_t mn = sizes_.mn[which];
    reads += products / tiling.worker_tile[which];
    accesses += real(fetches(tiling, which));
    staged += product_.operands[which].is_copy ? 0 : real(fetches(tiling, which));
    bytes += real(mn) / real(divide_up(mn, tiling.tile(which))) * tiling.k * byte_size(product_.tile_type);
  }
  const double issue = products * costs.multiply + reads * costs.read_issue +
                       subgroups * (accesses * costs.fetch + staged * costs.staged_fetch);
  const double memory = bytes * (costs.unit_byte + costs.device_byte * real(groups) / (load * target_.compute_units));
  const double busy = overlapped(issue, reads * costs.shared_read, memory);
  const double barriers = tiling.held > 0 && tiling.stages == 1 ? kSecondBarrier : 0;
  const double exposed = costs.step + barriers + issue * costs.lone / subgroups;
  const double latency = latency_of(costs, tiling, steps(tiling), staged > 0);
  double step = overlapped(load * busy + waves * exposed, waves * latency);
  if (tiling.uses_wgmma && steps(tiling) >= kLongLoop && 10 * groups >= 9 * target_.compute_units) {
    // A busy device takes so long to deliver a stage that one in flight is too few, and an idle matrix unit shows.
    // Beyond two workers, the products are narrow, and read their first operand more often.
    if (tiling.workers[0] > 2) step += load * products / tiling.worker_tile[1] * costs.shared_read;
    step = std::max(step + (tiling.lag == 0 ? waves * kDrain : 0),
                    waves * (costs.latency + kDelivery * memory) / tiling.ahead());
  }

  const double finish = area * (tiling.slices * costs.sum_slice + costs.sum);
  const double ends =
      costs.start + memory + accesses * std::max(tiling.held, 1) * costs.code + finish * costs.lone_sum / subgroups;
  const bool is_late = !target_.has(feature::kGridDependency);
  const double thread_sums = real(tiling.worker_tile[0]) * tiling.worker_tile[1] / tiling.worker_threads;
  const double total =
      real(steps(tiling)) * step + waves * ends + load * finish + (is_late ? thread_sums * kLateCode : 0);
  if (tiling.splits == 1) return total;
  const double partials = real(sizes_.batch) * real(sizes_.mn[0]) * real(sizes_.mn[1]) * tiling.splits;
  return total + costs.split + (is_late ? kLateStart : 0) + partials * costs.partial / target_.compute_units;
}

}  // namespace isorun::compiler::schedule
