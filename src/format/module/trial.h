#pragma once

#include "format/module/module.h"

namespace isorun::module {

/// Ways of running kernels that the compiler wants timed. No file stores this.
struct Trial {
  struct Launch {
    /// A place in Code::kernels.
    int32_t kernel = 0;
    int64_t groups = 1;
    /// Places in Run::buffer_bytes.
    std::vector<int> buffers;
    std::vector<Bits> scalars;
  };

  /// Launches in order. What their buffers hold decides no address.
  struct Run {
    std::vector<size_t> buffer_bytes;
    std::vector<Launch> launches;
  };

  Target target;
  Code code;
  std::vector<Run> runs;
};

/// Gives the seconds that each run of a trial takes.
using TrialTimer = std::function<std::vector<double>(const Trial&)>;

}  // namespace isorun::module
