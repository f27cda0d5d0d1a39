#pragma once

#include <optional>

#include "runtime/device/device.h"

namespace isorun::runtime {

/// Runs code objects on AMD GPUs through HIP's runtime library, which is opened on first use.
Driver hip_driver();

std::optional<Target> hip_profile(std::string_view profile);
std::vector<std::string> hip_profile_names();

}  // namespace isorun::runtime
