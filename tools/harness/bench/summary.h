#pragma once

#include <optional>

#include "tools/harness/bench/results.h"

namespace isorun::tools::harness::bench {

/// Interpolates between neighbours; 0 if there are no values.
double quantile(std::vector<double> values, double share);

/// Sets the figures of `run` that describe its calls. `times` is not empty.
void summarize(const std::vector<double>& times, ProcessRun& run);

/// All runs as one: the mean and deviation of all calls, the highest peaks of memory, and the medians of the rest.
ProcessRun pooled(const std::vector<ProcessRun>& runs);

/// How far, as a share of it, the typical time may lie from the one measured, with 95% confidence. It comes from the
/// differences between runs or, for a single one, between its turns.
std::optional<double> relative_interval(const std::vector<ProcessRun>& runs);

}  // namespace isorun::tools::harness::bench
