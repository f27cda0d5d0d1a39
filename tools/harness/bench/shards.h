#pragma once

#include "tools/harness/bench/plan.h"
#include "tools/harness/bench/results.h"

namespace isorun::tools::harness::bench {

/// The seconds that a workload took in `earlier`, if it is there.
std::optional<double> recorded_seconds(const Workload& workload, const Results& earlier);

struct Shard {
  /// If not "", only the workloads whose first device has this name are shared out.
  std::string device;
  int index = 1;
  int count = 1;
};

/// The shard's part of `workloads`. The parts are balanced by the durations in `earlier`.
std::vector<Workload> workloads_of(const Shard& shard, std::vector<Workload> workloads, const Results& earlier);

/// The jobs of a GitHub Actions matrix, as one line of JSON. A device's count of shards is looked up by its name, then
/// by its tags, then as "default"; else it is 1. No job is empty.
std::string job_matrix(const std::vector<Workload>& workloads, const std::map<std::string, int>& counts);

}  // namespace isorun::tools::harness::bench
