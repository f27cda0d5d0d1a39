#include "compiler/schedule/gpu/cost_formulas.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/format.h"

namespace isorun::compiler::schedule {
namespace {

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

constexpr std::array kCostNames = {"multiply",    "read_issue", "fetch", "staged_fetch", "shared_read",    "unit_byte",
                                   "device_byte", "step",       "lone",  "latency",      "staged_latency", "start",
                                   "code",        "sum_slice",  "sum",   "lone_sum",     "split",          "partial"};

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

/// The same in a large product, where a step waits longer and a launch counts for less.
constexpr Costs kLargeCooperative = {.multiply = 0.00056,
                                     .read_issue = 0.0011,
                                     .fetch = 2.3,
                                     .shared_read = 0.016,
                                     .unit_byte = 0.0021,
                                     .device_byte = 0.0068,
                                     .step = 740,
                                     .lone = 1.6,
                                     .staged_latency = 550,
                                     .start = 1270,
                                     .code = 3.6,
                                     .sum_slice = 0.026,
                                     .sum = 0.28,
                                     .lone_sum = 1.1,
                                     .split = 2200,
                                     .partial = 0.41};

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

/// In the order of CostKind.
constexpr std::array<std::pair<const char*, Costs>, 7> kKinds = {{{"kThreads", kThreads},
                                                                  {"kMatrixUnit", kMatrixUnit},
                                                                  {"kWgmmaUnit", kWgmmaUnit},
                                                                  {"kSplitUnit", kSplitUnit},
                                                                  {"kTf32Unit", kTf32Unit},
                                                                  {"kCooperative", kCooperative},
                                                                  {"kLargeCooperative", kLargeCooperative}}};

struct PersistentCosts {
  // To start, more to start a pair, and to begin a tile.
  double start;
  double pairing;
  double tile_change;
  // For a byte: of products, of shared memory and of the cache for a compute unit, and of memory for a copy.
  double product_byte;
  double shared_byte;
  double cache_byte;
  double copied_byte;
  /// The part of a step's work that does not overlap.
  double exposed;
  // For an element of the tile: to finish it, and for each operation of the epilogue.
  double sum;
  double operation;
  // With teams, the multiples of the longer and of the shorter of a tile's loop and its epilogue. One warpgroup alone
  // issues an epilogue more slowly, and the overlap is far from whole.
  double longer;
  double shorter;
};

constexpr std::array kPersistentCostNames = {"start",       "pairing",    "tile_change", "product_byte",
                                             "shared_byte", "cache_byte", "copied_byte", "exposed",
                                             "sum",         "operation",  "longer",      "shorter"};

constexpr PersistentCosts kPersistent = {.start = 2600,
                                         .pairing = 1500,
                                         .tile_change = 900,
                                         .product_byte = 1.0 / 4096,
                                         .shared_byte = 1.0 / 150,
                                         .cache_byte = 1.0 / 62,
                                         .copied_byte = 1.0 / 1200,
                                         .exposed = 0.02,
                                         .sum = 0.03,
                                         .operation = 1.0 / 110,
                                         .longer = 1.08,
                                         .shorter = 0.35};

struct PatchCosts {
  // Issuing instructions: for a group, a unit of its patch, a single element of that, and a subgroup's step, product
  // and sum.
  double group;
  double unit;
  double gather;
  double step;
  double product;
  double sum;
  // For a byte: of a fragment, of filters from the cache, and of memory.
  double fragment_byte;
  double filter_byte;
  double memory_byte;
  // What a wave cannot hide: to start, and for a subgroup's unit, chunk, step, product and sum.
  double start;
  double lone_unit;
  double lone_chunk;
  double lone_step;
  double lone_product;
  double lone_sum;
  /// A group fills, multiplies and stores in turn. This multiple of its time is not overlapped by the others of its
  /// wave.
  double phases;
};

constexpr std::array kPatchCostNames = {
    "group",       "unit",  "gather",    "step",       "product",   "sum",          "fragment_byte", "filter_byte",
    "memory_byte", "start", "lone_unit", "lone_chunk", "lone_step", "lone_product", "lone_sum",      "phases"};

constexpr PatchCosts kPatch = {.group = 90,
                               .unit = 0.27,
                               .gather = 0.06,
                               .step = 2.4,
                               .product = 1.05,
                               .sum = 5.5,
                               .fragment_byte = 0.0067,
                               .filter_byte = 0.0073,
                               .memory_byte = 0.055,
                               .start = 890,
                               .lone_unit = 3.5,
                               .lone_chunk = 330,
                               .lone_step = 90,
                               .lone_product = 7.9,
                               .lone_sum = 6.6,
                               .phases = 0.51};

/// The time of work that runs side by side. The slowest part sets it, yet the overlap is never perfect.
double overlapped(double a, double b, double c = 0) { return std::sqrt(a * a + b * b + c * c); }

double formula(const TilingWork& work, const Costs& costs) {
  const double issue = work.products * costs.multiply + work.reads * costs.read_issue +
                       work.subgroups * (work.fetches * costs.fetch + work.staged_fetches * costs.staged_fetch);
  const double memory = work.bytes * (costs.unit_byte + costs.device_byte * work.crowding);
  const double busy = overlapped(issue, work.reads * costs.shared_read, memory);
  const double exposed = costs.step + work.step_cycles + issue * costs.lone / work.subgroups;
  const double latency = work.latencies * costs.latency + work.staged_latencies * costs.staged_latency;
  double step = overlapped(work.load * busy + work.waves * exposed, work.waves * latency);
  if (work.in_flight > 0) {
    // A busy device takes so long to deliver a stage that one in flight is too few, and an idle matrix unit shows.
    constexpr double kDrain = 100;
    constexpr double kDelivery = 1.6;
    step = std::max(step + work.load * work.repeated_reads * costs.shared_read + work.drains * work.waves * kDrain,
                    work.waves * (costs.latency + kDelivery * memory) / work.in_flight);
  }
  const double finish = work.area * (work.slices * costs.sum_slice + costs.sum);
  const double ends = costs.start + memory + work.fetch_code * costs.code + finish * costs.lone_sum / work.subgroups;
  const double splits = work.partials > 0 ? costs.split + work.partials * costs.partial : 0;
  return work.steps * step + work.waves * ends + work.load * finish + work.launch_cycles + splits;
}

double formula(const PersistentWork& work, const PersistentCosts& costs) {
  // A step is bound by its products, by shared memory, which each wgmma reads for itself, or by the cache.
  const double products = work.product_bytes * costs.product_byte;
  const double shared = work.shared_bytes * costs.shared_byte;
  const double fetches = work.cache_bytes * costs.cache_byte;
  const double step =
      std::max({products, shared, fetches}) + (products + shared + fetches) * costs.exposed * (1 + work.is_ragged);
  const double loop = work.steps * step;
  const double finish = work.area * (costs.sum + work.epilogue_operations * costs.operation);
  const auto [shorter, longer] = std::minmax(loop, finish);
  const double tiles =
      work.has_teams > 0 ? work.rounds * (costs.longer * longer + costs.shorter * shorter + costs.tile_change) + shorter
                         : work.rounds * (loop + finish) + (work.rounds - 1) * costs.tile_change;
  return costs.start * (1 + work.copies) + work.is_paired * costs.pairing + tiles +
         work.copied_bytes * costs.copied_byte;
}

double formula(const PatchWork& work, const PatchCosts& costs) {
  const double steps = work.subgroups * work.chunks * work.steps;
  const double issue = costs.group + work.units * costs.unit + work.gathers * costs.gather +
                       steps * (costs.step + work.products * costs.product) +
                       work.subgroups * work.chunks * work.sums * costs.sum;
  const double shared = steps * (work.input_bytes + work.filter_bytes) * costs.fragment_byte;
  const double memory = steps / work.row_workers * work.filter_bytes * costs.filter_byte +
                        (work.patch_bytes + work.result_bytes) * costs.memory_byte;
  const double chunk = costs.lone_chunk + work.steps * (costs.lone_step + work.products * costs.lone_product) +
                       work.sums * costs.lone_sum;
  const double waits = costs.start + work.units / work.subgroups * costs.lone_unit + work.chunks * chunk;
  return overlapped((work.load + work.waves * costs.phases) * overlapped(issue, shared, memory), work.waves * waits);
}

template <typename Numbers>
using AsArray = std::array<double, sizeof(Numbers) / sizeof(double)>;

template <typename Numbers>
Numbers from_span(std::span<const double> numbers) {
  AsArray<Numbers> all = {};
  std::ranges::copy(numbers.first(all.size()), all.begin());
  return std::bit_cast<Numbers>(all);
}

template <typename Work>
std::string text_of(std::string_view name, const Work& work) {
  return format("{} {}", name, join(std::bit_cast<AsArray<Work>>(work), " "));
}

template <typename Work, typename Numbers, size_t kCount>
CostFormula describe(const char* name, const Numbers& costs, const std::array<const char*, kCount>& names) {
  const auto values = std::bit_cast<std::array<double, kCount>>(costs);
  return {name,
          {names.begin(), names.end()},
          {values.begin(), values.end()},
          AsArray<Work>().size(),
          [](std::span<const double> work, std::span<const double> tried) {
            return formula(from_span<Work>(work), from_span<Numbers>(tried));
          }};
}

}  // namespace

double cycles(const TilingWork& work, CostKind kind) { return formula(work, kKinds[static_cast<int>(kind)].second); }

double cycles(const PersistentWork& work) { return formula(work, kPersistent); }

double cycles(const PatchWork& work) { return formula(work, kPatch); }

std::string to_string(const PatchWork& work) { return text_of("kPatch", work); }

std::string to_string(const TilingWork& work, CostKind kind) {
  return text_of(kKinds[static_cast<int>(kind)].first, work);
}

std::string to_string(const PersistentWork& work) { return text_of("kPersistent", work); }

std::vector<CostFormula> cost_formulas() {
  std::vector<CostFormula> all = {describe<PersistentWork>("kPersistent", kPersistent, kPersistentCostNames),
                                  describe<PatchWork>("kPatch", kPatch, kPatchCostNames)};
  for (const auto& [name, costs] : kKinds) all.push_back(describe<TilingWork>(name, costs, kCostNames));
  return all;
}

}  // namespace isorun::compiler::schedule
