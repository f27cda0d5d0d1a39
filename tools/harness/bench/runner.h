#pragma once

#include "tools/harness/bench/artifact_cache.h"
#include "tools/harness/bench/results.h"

namespace isorun::tools::harness::bench {

/// An isorun that is measured, and what is known of it so far.
struct Build {
  EngineRegistry registry;
  Results results;
};

/// Is told what is going on, and how many workloads are done. Their measurements are in the builds' results by then.
using Observer = std::function<void(std::string_view activity, size_t done)>;

/// The effort with its defaults. A paired run needs more rounds, for a rank test to tell anything.
Effort full_effort(const Effort& effort, bool is_paired);

/// Whether every build has a good measurement of all that it would measure of the workload.
bool is_measured(const Workload& workload, const std::vector<Build>& builds);

/// Measures the workloads for one build or, in alternation, for two. Other engines count as the first build's.
/// Up to `options.jobs` workloads are prepared at once, and then timed one at a time while all else is paused.
/// Throws Interrupted, or a DeviceError if an engine or a device is missing.
void run_workloads(const std::vector<Workload>& workloads, std::vector<Build>& builds, const RunOptions& options,
                   const Interruption& interruption, const Observer& observer);

}  // namespace isorun::tools::harness::bench
