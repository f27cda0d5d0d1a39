#pragma once

#include "format/target/target.h"

namespace isorun {

std::vector<Target> nvidia_profiles();

/// The latest profile that a GPU can run, given ten times its major compute capability plus the minor.
std::optional<Target> best_nvidia_profile(int capability);

}  // namespace isorun
