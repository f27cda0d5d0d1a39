#pragma once

#include <optional>

#include "runtime/device/device.h"

namespace isorun::runtime {

/// Metal's devices, reached through MoltenVK by the Vulkan driver. No other Vulkan device is ever among them.
Driver metal_driver();

std::optional<Target> metal_profile(std::string_view profile);
std::vector<std::string> metal_profile_names();

}  // namespace isorun::runtime
