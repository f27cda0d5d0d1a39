// Stands in for the Vulkan loader, and passes the real one's devices off as MoltenVK's on an M1. They give the answers
// that MoltenVK 1.4 does, and insist on both portability extensions. MOLTENVK_VERSION is the version they claim.

#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <vulkan/vulkan_core.h>

#include <cstdlib>
#include <string_view>

namespace {

constexpr VkExtensionProperties kSubset = {"VK_KHR_portability_subset", 1};

VkInstance latest_instance = VK_NULL_HANDLE;

PFN_vkVoidFunction find_real(VkInstance instance, const char* name) {
  void* loader = dlopen(std::getenv("REAL_VULKAN_LOADER"), RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  return reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(loader, "vkGetInstanceProcAddr"))(instance, name);
}

#define REAL(instance, name) reinterpret_cast<PFN_##name>(find_real(instance, #name))

template <typename Structure>
Structure* find_in_chain(void* head, VkStructureType type) {
  auto* link = static_cast<VkBaseOutStructure*>(head);
  while (link != nullptr && link->sType != type) link = link->pNext;
  return reinterpret_cast<Structure*>(link);
}

VkResult vkCreateInstance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                          VkInstance* instance) {
  if ((info->flags & VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR) == 0) return VK_ERROR_INCOMPATIBLE_DRIVER;
  const VkResult result = REAL(nullptr, vkCreateInstance)(info, allocator, instance);
  latest_instance = *instance;
  return result;
}

VkResult vkEnumerateDeviceExtensionProperties(VkPhysicalDevice, const char*, uint32_t* count,
                                              VkExtensionProperties* items) {
  *count = 1;
  if (items != nullptr) *items = kSubset;
  return VK_SUCCESS;
}

VkResult vkCreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                        const VkAllocationCallbacks* allocator, VkDevice* device) {
  if (info->enabledExtensionCount != 1 || std::string_view(info->ppEnabledExtensionNames[0]) != kSubset.extensionName)
    return VK_ERROR_EXTENSION_NOT_PRESENT;
  if (info->pEnabledFeatures->shaderFloat64 == VK_TRUE) return VK_ERROR_FEATURE_NOT_PRESENT;
  VkDeviceCreateInfo plain = *info;
  plain.enabledExtensionCount = 0;
  return REAL(latest_instance, vkCreateDevice)(physical, &plain, allocator, device);
}

void vkGetPhysicalDeviceProperties(VkPhysicalDevice physical, VkPhysicalDeviceProperties* properties) {
  REAL(latest_instance, vkGetPhysicalDeviceProperties)(physical, properties);
  properties->vendorID = 0x106b;
  properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  properties->driverVersion = std::strtoul(std::getenv("MOLTENVK_VERSION"), nullptr, 10);
}

void vkGetPhysicalDeviceFeatures2(VkPhysicalDevice physical, VkPhysicalDeviceFeatures2* features) {
  REAL(latest_instance, vkGetPhysicalDeviceFeatures2)(physical, features);
  features->features.shaderFloat64 = VK_FALSE;
}

void vkGetPhysicalDeviceProperties2(VkPhysicalDevice physical, VkPhysicalDeviceProperties2* properties) {
  REAL(latest_instance, vkGetPhysicalDeviceProperties2)(physical, properties);
  if (auto* core = find_in_chain<VkPhysicalDeviceVulkan12Properties>(
          properties, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES)) {
    *core = {.sType = core->sType,
             .pNext = core->pNext,
             .driverID = VK_DRIVER_ID_MOLTENVK,
             .driverName = "MoltenVK",
             .denormBehaviorIndependence = VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE,
             .roundingModeIndependence = VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE,
             .shaderSignedZeroInfNanPreserveFloat16 = VK_TRUE,
             .shaderSignedZeroInfNanPreserveFloat32 = VK_TRUE,
             .shaderRoundingModeRTEFloat16 = VK_TRUE,
             .shaderRoundingModeRTEFloat32 = VK_TRUE};
  }
  if (auto* sizes = find_in_chain<VkPhysicalDeviceSubgroupSizeControlProperties>(
          properties, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES)) {
    sizes->minSubgroupSize = 4;
    sizes->maxSubgroupSize = 32;
    sizes->requiredSubgroupSizeStages = 0;
  }
}

}  // namespace

extern "C" [[gnu::visibility("default")]] PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance,
                                                                                   const char* name) {
#define REPLACE(function) \
  if (std::string_view(name) == #function) return reinterpret_cast<PFN_vkVoidFunction>(function)
  REPLACE(vkCreateInstance);
  REPLACE(vkCreateDevice);
  REPLACE(vkEnumerateDeviceExtensionProperties);
  REPLACE(vkGetPhysicalDeviceFeatures2);
  REPLACE(vkGetPhysicalDeviceProperties);
  REPLACE(vkGetPhysicalDeviceProperties2);
  return find_real(instance, name);
}
