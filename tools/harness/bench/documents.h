#pragma once

#include "tools/harness/bench/plan.h"
#include "tools/harness/report/document.h"

namespace isorun::tools::harness::bench {

/// The times, the compile statistics and the side-by-side tables of a plan, as far as `results` has them.
Document results_document(const Plan& plan, const Results& results);

/// What would be run, with the size of each model and the time it would take: as in `earlier`, or else a guess.
Document plan_document(const std::vector<Workload>& workloads, const Results& earlier, bool is_paired);

}  // namespace isorun::tools::harness::bench
