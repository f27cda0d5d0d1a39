#pragma once

#include <optional>

#include "runtime/device/device.h"

namespace isorun::runtime {

/// Runs native code on the host's processor.
Driver cpu_driver();

std::optional<Target> cpu_profile(std::string_view profile);
std::vector<std::string> cpu_profile_names();

}  // namespace isorun::runtime
