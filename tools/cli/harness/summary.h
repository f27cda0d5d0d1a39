#pragma once

#include "tools/harness/results/results.h"

namespace isorun::tools::cli {

/// For a terminal: what went wrong, the slowest cases, and each column's counts.
std::string summary_text(const harness::Results& results);

}  // namespace isorun::tools::cli
