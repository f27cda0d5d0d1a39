#pragma once

#include <optional>

#include "runtime/device/device.h"

namespace isorun::runtime {

/// Interprets portable bytecode on the CPU. There is always one such device.
Driver vm_driver();

/// `vm` has one target, the same on every machine, and so no named profiles: it is that of the profile "".
std::optional<Target> vm_profile(std::string_view profile);
std::vector<std::string> vm_profile_names();

}  // namespace isorun::runtime
