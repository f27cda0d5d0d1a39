#pragma once

#include "tools/harness/bench/results.h"
#include "tools/harness/report/document.h"

namespace isorun::tools::harness::bench {

/// Stands between the names of the runs in the name of their merged results.
inline constexpr std::string_view kRunSeparator = "+";

/// The names of the runs that `results` holds.
std::vector<std::string> run_names(const Results& results);

struct Merged {
  Results results;
  /// Why they are not complete.
  std::vector<std::string> problems;
};

/// Joins the shards and repeats of one commit. Runs of the same benchmark are pooled, and the halves of paired runs
/// stay paired if each half is merged by itself. Throws a UserError for what does not belong together.
Merged merge(std::vector<Results> all);

/// Each benchmark's times with the engines side by side, its compile metrics, and what failed.
Document to_document(const Merged& merged);

/// Whether they are complete, and isorun ran every benchmark.
bool passed(const Results& results);

}  // namespace isorun::tools::harness::bench
