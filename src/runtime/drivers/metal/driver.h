#pragma once

#include "runtime/device/device.h"

namespace isorun::runtime {

/// Metal's devices, reached through MoltenVK by the Vulkan driver. No other Vulkan device is ever among them.
Driver metal_driver();

}  // namespace isorun::runtime
