#pragma once

#include "runtime/device/device.h"

namespace isorun::runtime::vulkan {

/// As Driver::statistics, through VK_KHR_pipeline_executable_properties.
std::vector<KernelStatistics> kernel_statistics(int index, const module::Code& code, const Target& target);

}  // namespace isorun::runtime::vulkan
