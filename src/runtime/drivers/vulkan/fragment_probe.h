#pragma once

#include "runtime/device/device.h"

namespace isorun::runtime::vulkan {

/// Vulkan does not say which elements of a cooperative matrix a thread holds. This runs a shader on `device` to see
/// whether they are those that the feature matrix-fragments promises.
bool has_expected_fragments(Device& device);

}  // namespace isorun::runtime::vulkan
