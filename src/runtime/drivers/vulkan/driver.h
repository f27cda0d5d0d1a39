#pragma once

#include "runtime/device/device.h"

namespace isorun::runtime {

/// Devices with Vulkan 1.1 or later, real GPUs first. The loader is opened when they are first asked for.
Driver vulkan_driver();

namespace vulkan {

/// For the drivers of both kinds: Vulkan, or Metal for MoltenVK's devices alone.
std::vector<DeviceInfo> list_devices(DeviceKind kind);
std::shared_ptr<Device> open_device(DeviceKind kind, int index);

}  // namespace vulkan
}  // namespace isorun::runtime
