#pragma once

#include "runtime/drivers/vulkan/adapter.h"

/// VK_KHR_cooperative_matrix, and the extensions that isorun's use of it needs.
namespace isorun::runtime::vulkan {

/// The feature structures of those extensions. The first two are newer than the oldest headers that isorun builds with.
struct CooperativeFeatures {
  struct Matrices {
    VkStructureType sType = static_cast<VkStructureType>(1000506000);
    void* pNext = nullptr;
    VkBool32 offered = VK_FALSE;
    VkBool32 robust_access = VK_FALSE;
  } matrices;
  struct BFloat16 {
    VkStructureType sType = static_cast<VkStructureType>(1000141000);
    void* pNext = nullptr;
    VkBool32 type = VK_FALSE;
    VkBool32 dot_product = VK_FALSE;
    VkBool32 matrices = VK_FALSE;
  } bfloat16;
  VkPhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR shared_layout{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_WORKGROUP_MEMORY_EXPLICIT_LAYOUT_FEATURES_KHR};
};

/// Adds to the adapter's target a feature for each type of operand that the device multiplies into 32-bit sums in a
/// shape that schedules can use. The target must have its other features already.
void add_cooperative_matrices(const Instance& instance, Adapter& adapter);

bool has_cooperative_matrices(const Target& target);

/// Switches on in `info` and `extensions` what `target` promises of these. `features` must last as long as `info`.
void enable_cooperative_matrices(const Target& target, CooperativeFeatures& features, VkDeviceCreateInfo& info,
                                 std::vector<const char*>& extensions);

}  // namespace isorun::runtime::vulkan
