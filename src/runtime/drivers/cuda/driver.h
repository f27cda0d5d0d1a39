#pragma once

#include <optional>

#include "runtime/device/device.h"

namespace isorun::runtime {

/// Runs PTX on NVIDIA GPUs through the driver API. The library is opened on first use, and no toolkit is needed.
Driver cuda_driver();

std::optional<Target> cuda_profile(std::string_view profile);
std::vector<std::string> cuda_profile_names();

}  // namespace isorun::runtime
