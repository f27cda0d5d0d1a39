#pragma once

#include "tools/harness/bench/artifact_cache.h"

namespace isorun::tools::harness::bench {

/// The most floating-point operations in a second that isorun reaches on an entry's device, with the workload's threads
/// and precision, in the better of two probes: independent chains of multiply-adds that stay in registers, and large
/// matrix products, which use any matrix units. 0 if neither runs.
double measure_peak_flops(const Workload& workload, const Entry& entry, const EngineRegistry& registry,
                          ArtifactCache& artifacts);

/// The most bytes in a second that isorun reads there, in sums over a matrix that is larger than any cache. 0 if they
/// do not run.
double measure_peak_bandwidth(const Workload& workload, const Entry& entry, const EngineRegistry& registry,
                              ArtifactCache& artifacts);

}  // namespace isorun::tools::harness::bench
