#pragma once

#include <span>
#include <string>
#include <vector>

/// The cost models of products as formulas over plain numbers, which `fit_costs` fits to timed tilings. Times are in
/// cycles of one compute unit. The costs were fitted on Hopper GPUs; other GPUs have roughly the same proportions.
namespace isorun::compiler::schedule {

/// What multiplies. Each has costs of its own.
enum class CostKind : uint8_t { Threads, MatrixUnit, Wgmma, SplitF32, Tf32, Cooperative, LargeCooperative };

/// What an ordinary tiling does. Counts are for one step of one group, unless they say otherwise.
struct TilingWork {
  double steps;
  /// The groups that a compute unit runs in all, and in how many turns.
  double load;
  double waves;
  double subgroups;
  double products;
  /// Elements that are read from tiles.
  double reads;
  /// A thread's fetches, and how many of them pass through registers.
  double fetches;
  double staged_fetches;
  double bytes;
  /// The part of the compute units that fetch at once.
  double crowding;
  /// How much of the latency of a copy, and of a fetch through registers, falls to a step.
  double latencies;
  double staged_latencies;
  /// Cycles that are known beforehand: for a step, and for the launches.
  double step_cycles;
  double launch_cycles;
  /// Unless 0, this is a long loop of wgmma on a busy device, with so many stages in flight.
  double in_flight;
  /// Of such a loop: whether a step waits for its own product, and the reads that narrow products repeat.
  double drains;
  double repeated_reads;
  /// The fetches in a thread's code.
  double fetch_code;
  double area;
  double slices;
  /// What a compute unit reads to add up splits; 0 if there are none.
  double partials;
};

/// What a tiling with persistent groups does.
struct PersistentWork {
  /// The tiles of a group, and the steps of a tile.
  double rounds;
  double steps;
  /// For one step: bytes of products, read from shared memory, and fetched from the cache.
  double product_bytes;
  double shared_bytes;
  double cache_bytes;
  /// Whether the second operand's lines end inside a line of the cache.
  double is_ragged;
  double area;
  double epilogue_operations;
  double is_paired;
  double has_teams;
  /// The launches that first copy an operand, and the bytes that they move.
  double copies;
  double copied_bytes;
};

/// What a tiling of a convolution from patches does.
struct PatchWork {
  /// The groups of the busiest compute unit, and in how many waves they run.
  double load;
  double waves;
  double subgroups;
  /// For a group's patch: its units, the bytes of the sectors that they touch, and the loads of single elements.
  double units;
  double patch_bytes;
  double gathers;
  /// The chunks of a subgroup, and the steps of each.
  double chunks;
  double steps;
  /// For one step: bytes of fragments of the patch and of the filters, and products of fragments.
  double input_bytes;
  double filter_bytes;
  double products;
  /// The subgroups that read the same filters.
  double row_workers;
  /// For a chunk, the sums of a thread, and for a group, the bytes of the sectors that it stores.
  double sums;
  double result_bytes;
};

double cycles(const TilingWork& work, CostKind kind);
double cycles(const PatchWork& work);
double cycles(const PersistentWork& work);

/// The name of a formula, and the numbers of the work.
std::string to_string(const TilingWork& work, CostKind kind);
std::string to_string(const PersistentWork& work);
std::string to_string(const PatchWork& work);

/// A formula with its present costs, all in the order of their declarations.
struct CostFormula {
  std::string name;
  std::vector<std::string> cost_names;
  std::vector<double> costs;
  size_t work_size = 0;
  double (*cycles)(std::span<const double> work, std::span<const double> costs) = nullptr;
};

std::vector<CostFormula> cost_formulas();

}  // namespace isorun::compiler::schedule
