#pragma once

#include "runtime/device/device.h"
#include "runtime/drivers/vulkan/api.h"

namespace isorun::runtime::vulkan {

/// A physical device, and what it was found to offer.
struct Adapter {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  DeviceInfo info;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  std::vector<VkExtensionProperties> extensions;
  /// The version of Vulkan that it is used as.
  uint32_t version = 0;
  uint32_t queue_family = 0;
  uint32_t timestamp_bits = 0;
  uint64_t largest_allocation = 0;
  /// Whether a pipeline must ask for the target's subgroup size.
  bool subgroup_size_varies = false;
  /// Whether its pipelines keep what the driver knows of their code.
  bool keeps_statistics = false;
};

/// The usable devices, discrete GPUs first and software last: all for Vulkan, and MoltenVK's for Metal. Throws a
/// DeviceError if there is none.
std::vector<Adapter> find_adapters(const Instance& instance, DeviceKind kind);

/// A logical device with one compute queue, and all that the adapter's target promises switched on.
VkDevice create_device(const Instance& instance, const Adapter& adapter);

}  // namespace isorun::runtime::vulkan
