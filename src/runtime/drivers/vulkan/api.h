#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "format/target/target.h"

// clang-format off
#define ISORUN_VULKAN_INSTANCE_FUNCTIONS(X) \
  X(vkDestroyInstance) X(vkEnumeratePhysicalDevices) X(vkEnumerateDeviceExtensionProperties) \
  X(vkGetPhysicalDeviceProperties) X(vkGetPhysicalDeviceProperties2) X(vkGetPhysicalDeviceFeatures2) \
  X(vkGetPhysicalDeviceMemoryProperties) X(vkGetPhysicalDeviceQueueFamilyProperties) X(vkCreateDevice) \
  X(vkGetDeviceProcAddr) X(vkCreateDebugUtilsMessengerEXT) X(vkDestroyDebugUtilsMessengerEXT)

#define ISORUN_VULKAN_DEVICE_FUNCTIONS(X) \
  X(vkDestroyDevice) X(vkGetDeviceQueue) X(vkQueueSubmit) \
  X(vkAllocateMemory) X(vkFreeMemory) X(vkMapMemory) X(vkCreateBuffer) X(vkDestroyBuffer) \
  X(vkGetBufferMemoryRequirements) X(vkBindBufferMemory) X(vkGetBufferDeviceAddress) \
  X(vkCreateShaderModule) X(vkDestroyShaderModule) X(vkCreateComputePipelines) X(vkDestroyPipeline) \
  X(vkCreatePipelineLayout) X(vkDestroyPipelineLayout) X(vkCreateDescriptorSetLayout) X(vkDestroyDescriptorSetLayout) \
  X(vkCreateDescriptorPool) X(vkDestroyDescriptorPool) X(vkAllocateDescriptorSets) X(vkUpdateDescriptorSets) \
  X(vkCreateCommandPool) X(vkDestroyCommandPool) X(vkResetCommandPool) X(vkAllocateCommandBuffers) \
  X(vkBeginCommandBuffer) X(vkEndCommandBuffer) \
  X(vkCreateFence) X(vkDestroyFence) X(vkResetFences) X(vkGetFenceStatus) X(vkWaitForFences) \
  X(vkCreateQueryPool) X(vkDestroyQueryPool) X(vkGetQueryPoolResults) \
  X(vkCmdBindPipeline) X(vkCmdBindDescriptorSets) X(vkCmdPushConstants) X(vkCmdDispatch) X(vkCmdPipelineBarrier) \
  X(vkCmdDispatchIndirect) X(vkCmdCopyBuffer) X(vkCmdResetQueryPool) X(vkCmdWriteTimestamp) \
  X(vkGetPipelineExecutableStatisticsKHR)
// clang-format on

#define ISORUN_VULKAN_DECLARE(name) PFN_##name name = nullptr;

namespace isorun::runtime::vulkan {

inline constexpr std::string_view kMetalAdvice =
    "the metal device needs macOS 13 and MoltenVK 1.4, or later (brew install molten-vk)";

/// Throws a DeviceError if `result` is an error. `doing` completes "Vulkan failed to ...".
void check(VkResult result, std::string_view doing);

/// The answer of a function that is asked for a count and then for that many items.
template <typename Item, typename Ask>
std::vector<Item> list_of(const Ask& ask, const Item& blank = {}) {
  uint32_t count = 0;
  ask(&count, nullptr);
  std::vector<Item> items(count, blank);
  ask(&count, items.data());
  items.resize(count);
  return items;
}

bool has_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name);

/// Puts `structure` in the pNext chain of `head`.
template <typename Head, typename Structure>
void chain(Head& head, Structure& structure) {
  structure.pNext = const_cast<void*>(head.pNext);
  head.pNext = &structure;
}

/// The loader and a VkInstance. With ISORUN_VULKAN_VALIDATE=1 in the environment it has the validation layer, with
/// synchronisation checks.
class Instance {
 public:
  /// `kind`, Vulkan or Metal, chooses the advice that is given where something is not installed.
  explicit Instance(DeviceKind kind);
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  VkInstance handle() const { return handle_; }
  /// The newest version of Vulkan that devices may be used as.
  uint32_t version() const { return version_; }
  /// Whether an extension of that release of Vulkan may be used: a validation layer refuses what it does not know.
  bool allows(uint32_t release) const { return release <= layer_release_; }
  /// Null if there is no such function.
  PFN_vkVoidFunction find(const char* name) const { return find_(handle_, name); }
  /// Throws an InternalError if the validation layer has found a fault.
  void check_validation() const;

  ISORUN_VULKAN_INSTANCE_FUNCTIONS(ISORUN_VULKAN_DECLARE)

 private:
  void listen_to_validation();

  PFN_vkGetInstanceProcAddr find_ = nullptr;
  VkInstance handle_ = VK_NULL_HANDLE;
  uint32_t version_ = VK_API_VERSION_1_0;
  uint32_t layer_release_ = UINT32_MAX;
  VkDebugUtilsMessengerEXT messenger_ = VK_NULL_HANDLE;
  mutable std::mutex mutex_;
  std::string first_fault_;
};

struct DeviceFunctions {
  ISORUN_VULKAN_DEVICE_FUNCTIONS(ISORUN_VULKAN_DECLARE)
};

}  // namespace isorun::runtime::vulkan
