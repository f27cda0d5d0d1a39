#pragma once

#include <cmath>

#include "tools/cli/common/command.h"
#include "tools/harness/statistics/verdicts.h"

namespace isorun::tools::cli {

/// The argument that says how large a change in a time must be to count.
class MinEffect {
 public:
  Argument declare() {
    return {"--min-effect", "PERCENT", &percent_,
            "The least change in a time that counts (default " + std::to_string(percent_) + ")"};
  }

  double fraction() const { return percent_ / 100.0; }

 private:
  int percent_ = static_cast<int>(std::lround(harness::Criteria().min_effect * 100));
};

}  // namespace isorun::tools::cli
