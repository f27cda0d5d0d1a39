#include "runtime/drivers/vulkan/adapter.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.h"
#include "format/target/matrix_instructions.h"
#include "format/target/profiles.h"
#include "format/target/spirv_abi.h"
#include "runtime/drivers/vulkan/cooperative.h"
#include "runtime/drivers/vulkan/driver.h"

namespace isorun::runtime::vulkan {
namespace {

namespace abi = spirv_abi;

constexpr uint32_t kMesaVendor = 0x10005;
constexpr const char* kPortabilitySubset = "VK_KHR_portability_subset";

/// The answers to all queries. What a device cannot be asked stays zero: most optional features are taken only from
/// Vulkan 1.2 on, and subgroups only where their size can be fixed.
struct Survey {
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features features11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features features12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures size_control{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot_product{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
  VkPhysicalDeviceSubgroupProperties subgroups{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
  VkPhysicalDeviceMaintenance3Properties allocation{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties properties12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties sizes{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCorePropertiesAMD amd{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD};

  Survey(const Instance& instance, const Adapter& adapter) {
    VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    chain(properties, subgroups);
    chain(properties, allocation);
    if (adapter.version >= VK_API_VERSION_1_2) {
      chain(features, features11);
      chain(features, features12);
      chain(properties, properties12);
    }
    if (adapter.version >= VK_API_VERSION_1_3 ||
        has_extension(adapter.extensions, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) {
      chain(features, size_control);
      chain(properties, sizes);
    }
    if (adapter.version >= VK_API_VERSION_1_3) chain(features, dot_product);
    if (has_extension(adapter.extensions, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) chain(properties, nvidia);
    if (has_extension(adapter.extensions, VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME)) chain(properties, amd);
    instance.vkGetPhysicalDeviceFeatures2(adapter.handle, &features);
    instance.vkGetPhysicalDeviceProperties2(adapter.handle, &properties);
  }
};

void add_feature(Target& target, std::string_view name, bool offered) {
  if (offered) target.features.emplace_back(name);
}

/// `offered` is for 16, 32 and 64 bits. Shaders ask for every control that the target has, so a control that cannot be
/// set for one width alone is kept only if all the widths tied to it have it too.
void add_float_control(Target& target, std::string_view control, std::array<VkBool32, 3> offered,
                       VkShaderFloatControlsIndependence independence) {
  if (independence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL) offered[0] = offered[2] = offered[0] && offered[2];
  if (independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE) offered.fill(offered[0] && offered[1]);
  for (int i = 0; i < 3; ++i) add_feature(target, abi::float_control(control, 16 << i), offered[i]);
}

void add_types(Target& target, const Survey& survey) {
  const VkPhysicalDeviceVulkan12Properties& floats = survey.properties12;
  add_float_control(target, abi::kKeepSpecials,
                    {floats.shaderSignedZeroInfNanPreserveFloat16, floats.shaderSignedZeroInfNanPreserveFloat32,
                     floats.shaderSignedZeroInfNanPreserveFloat64},
                    VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL);
  add_float_control(
      target, abi::kKeepSubnormals,
      {floats.shaderDenormPreserveFloat16, floats.shaderDenormPreserveFloat32, floats.shaderDenormPreserveFloat64},
      floats.denormBehaviorIndependence);
  add_float_control(
      target, abi::kRoundEven,
      {floats.shaderRoundingModeRTEFloat16, floats.shaderRoundingModeRTEFloat32, floats.shaderRoundingModeRTEFloat64},
      floats.roundingModeIndependence);

  const VkPhysicalDeviceFeatures& core = survey.features.features;
  const bool addresses = survey.features12.bufferDeviceAddress && core.shaderInt64;
  const bool small_ints = addresses && core.shaderInt16 && survey.features11.storageBuffer16BitAccess &&
                          survey.features12.shaderInt8 && survey.features12.storageBuffer8BitAccess;
  const bool exact_halves =
      std::ranges::all_of(std::array{abi::kKeepSpecials, abi::kKeepSubnormals, abi::kRoundEven},
                          [&](auto control) { return target.has(abi::float_control(control, 16)); });
  add_feature(target, abi::kDeviceAddress, addresses);
  add_feature(target, feature::kSmallInts, small_ints);
  add_feature(target, feature::kPackedDot, small_ints && survey.dot_product.shaderIntegerDotProduct);
  add_feature(target, feature::kInt64, core.shaderInt64);
  add_feature(target, feature::kFloat64, core.shaderFloat64 && core.shaderInt64);
  add_feature(target, feature::kFloat16, small_ints && survey.features12.shaderFloat16 && exact_halves);
}

void add_subgroups(Adapter& adapter, const Survey& survey) {
  const VkPhysicalDeviceSubgroupSizeControlProperties& sizes = survey.sizes;
  const bool one_size = sizes.minSubgroupSize == sizes.maxSubgroupSize;
  const bool can_fix_size = survey.size_control.subgroupSizeControl && survey.size_control.computeFullSubgroups &&
                            (one_size || (sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0);
  if (!can_fix_size || (survey.subgroups.supportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) == 0) return;

  adapter.subgroup_size_varies = !one_size;
  Target& target = adapter.info.target;
  target.features.emplace_back(feature::kSubgroupShuffle);
  target.subgroup_size = static_cast<int>(std::clamp(32u, sizes.minSubgroupSize, sizes.maxSubgroupSize));
  if (one_size) return;
  target.max_threads = static_cast<int>(
      std::min<int64_t>(target.max_threads, int64_t{sizes.maxComputeWorkgroupSubgroups} * target.subgroup_size));
}

int count_compute_units(const Adapter& adapter, const Survey& survey) {
  const VkPhysicalDeviceShaderCorePropertiesAMD& amd = survey.amd;
  const uint32_t told = survey.nvidia.shaderSMCount +
                        amd.shaderEngineCount * amd.shaderArraysPerEngineCount * amd.computeUnitsPerShaderArray;
  if (told > 0) return static_cast<int>(told);
  // Typical figures, where no extension tells.
  if (adapter.info.software) return 2;
  return adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 32 : 8;
}

/// "NVIDIA H100 80GB (x)" becomes "nvidia-h100-80gb".
std::string short_name(std::string_view name) {
  std::string result;
  for (const unsigned char letter : name.substr(0, name.find(" ("))) {
    if (std::isalnum(letter) != 0) {
      result += static_cast<char>(std::tolower(letter));
    } else if (!result.empty() && result.back() != '-') {
      result += '-';
    }
  }
  return result;
}

std::string vendor_name(uint32_t vendor) {
  switch (vendor) {
    case 0x1002: return "AMD";
    case 0x1010: return "Imagination";
    case 0x106b: return "Apple";
    case 0x10de: return "NVIDIA";
    case 0x13b5: return "Arm";
    case 0x5143: return "Qualcomm";
    case 0x8086: return "Intel";
    case kMesaVendor: return "Mesa";
    default: return format("vendor {:#x}", vendor);
  }
}

void describe(Adapter& adapter, const Survey& survey) {
  const VkPhysicalDeviceProperties& properties = adapter.properties;
  adapter.largest_allocation = survey.allocation.maxMemoryAllocationSize;
  DeviceInfo& info = adapter.info;
  info.name = properties.deviceName;
  info.vendor = vendor_name(properties.vendorID);
  info.driver =
      format("Vulkan {}.{}", VK_API_VERSION_MAJOR(properties.apiVersion), VK_API_VERSION_MINOR(properties.apiVersion));
  if (adapter.version >= VK_API_VERSION_1_2) {
    info.driver += format(", {} {}", survey.properties12.driverName, survey.properties12.driverInfo);
  }
  info.software = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  for (const VkMemoryHeap& heap : std::span(adapter.memory.memoryHeaps, adapter.memory.memoryHeapCount)) {
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0)
      info.memory_bytes = std::max<uint64_t>(info.memory_bytes, heap.size);
  }

  const VkPhysicalDeviceLimits& limits = properties.limits;
  const bool lavapipe = info.software && properties.vendorID == kMesaVendor;
  Target& target = info.target = find_profile(DeviceKind::Vulkan, "min");
  target.name = short_name(info.name);
  target.compute_units = count_compute_units(adapter, survey);
  target.max_threads =
      static_cast<int>(std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]));
  target.shared_bytes = limits.maxComputeSharedMemorySize;
  if (!lavapipe) target.loop_budget = 0;
  add_feature(target, abi::kExactDivision, lavapipe);
  add_types(target, survey);
  add_subgroups(adapter, survey);
}

/// Prefers a queue family without graphics, which no display's work holds up.
bool choose_queue_family(const Instance& instance, Adapter& adapter) {
  const auto families = list_of<VkQueueFamilyProperties>([&](uint32_t* count, VkQueueFamilyProperties* items) {
    instance.vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle, count, items);
  });
  int best = 0;
  for (uint32_t i = 0; i < families.size(); ++i) {
    if ((families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) == 0) continue;
    const int merit = 1 + (families[i].timestampValidBits > 0 ? 2 : 0) +
                      ((families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT) == 0 ? 1 : 0);
    if (merit <= best) continue;
    best = merit;
    adapter.queue_family = i;
    adapter.timestamp_bits = families[i].timestampValidBits;
  }
  return best > 0;
}

/// From version 1.4 on, MoltenVK lets each shader say which of Metal's fast-math liberties it allows.
bool is_recent_moltenvk(const Adapter& adapter, const Survey& survey) {
  constexpr uint32_t kVersion14 = 10400;
  return survey.properties12.driverID == VK_DRIVER_ID_MOLTENVK && adapter.properties.driverVersion >= kVersion14;
}

int rank(const Adapter& adapter) {
  switch (adapter.properties.deviceType) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return 0;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: return 1;
    case VK_PHYSICAL_DEVICE_TYPE_CPU: return 3;
    default: return 2;
  }
}

}  // namespace

std::vector<Adapter> find_adapters(const Instance& instance, DeviceKind kind) {
  const auto handles = list_of<VkPhysicalDevice>([&](uint32_t* count, VkPhysicalDevice* items) {
    check(instance.vkEnumeratePhysicalDevices(instance.handle(), count, items), "list devices");
  });
  std::vector<Adapter> adapters;
  for (const VkPhysicalDevice handle : handles) {
    Adapter adapter{.handle = handle};
    instance.vkGetPhysicalDeviceProperties(handle, &adapter.properties);
    adapter.version = std::min(adapter.properties.apiVersion, instance.version());
    if (adapter.version < VK_API_VERSION_1_1 || !choose_queue_family(instance, adapter)) continue;
    instance.vkGetPhysicalDeviceMemoryProperties(handle, &adapter.memory);
    adapter.extensions = list_of<VkExtensionProperties>([&](uint32_t* count, VkExtensionProperties* items) {
      check(instance.vkEnumerateDeviceExtensionProperties(handle, nullptr, count, items), "list a device's extensions");
    });
    const Survey survey(instance, adapter);
    if (kind == DeviceKind::Metal && !is_recent_moltenvk(adapter, survey)) continue;
    describe(adapter, survey);
    adapter.info.target.kind = kind;
    // Metal has no such instruction.
    if (kind == DeviceKind::Metal) std::erase(adapter.info.target.features, feature::kPackedDot);
    add_cooperative_matrices(instance, adapter);
    std::ranges::sort(adapter.info.target.features);
    adapters.push_back(std::move(adapter));
  }
  if (adapters.empty() && kind == DeviceKind::Metal) device_error("{}", kMetalAdvice);
  if (adapters.empty()) {
    device_error(
        "no device has Vulkan 1.1: install your GPU's driver, or mesa-vulkan-drivers for one that runs on the CPU");
  }
  const auto order = [&](const Adapter& each) {
    return std::pair(rank(each), std::ranges::find(handles, each.handle));
  };
  std::ranges::sort(adapters, {}, order);
  for (size_t i = 0; i < adapters.size(); ++i) adapters[i].info.id = format("{}:{}", to_string(kind), i);
  return adapters;
}

VkDevice create_device(const Instance& instance, const Adapter& adapter) {
  const Target& target = adapter.info.target;
  const bool small_ints = target.has(feature::kSmallInts);
  const bool cooperates = has_cooperative_matrices(target);
  const VkPhysicalDeviceFeatures core{.shaderFloat64 = target.has(feature::kFloat64),
                                      .shaderInt64 = target.has(feature::kInt64),
                                      .shaderInt16 = small_ints};
  VkPhysicalDeviceVulkan11Features features11{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                                              .storageBuffer16BitAccess = small_ints};
  VkPhysicalDeviceVulkan12Features features12{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                              .storageBuffer8BitAccess = small_ints,
                                              .shaderFloat16 = target.has(feature::kFloat16) || cooperates,
                                              .shaderInt8 = small_ints,
                                              .bufferDeviceAddress = target.has(abi::kDeviceAddress),
                                              .vulkanMemoryModel = cooperates,
                                              .vulkanMemoryModelDeviceScope = cooperates};
  VkPhysicalDeviceSubgroupSizeControlFeatures size_control{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES,
      .subgroupSizeControl = VK_TRUE,
      .computeFullSubgroups = VK_TRUE};

  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = adapter.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                          .queueCreateInfoCount = 1,
                          .pQueueCreateInfos = &queue,
                          .pEnabledFeatures = &core};
  std::vector<const char*> extensions;
  if (has_extension(adapter.extensions, kPortabilitySubset)) extensions.push_back(kPortabilitySubset);
  if (adapter.version >= VK_API_VERSION_1_2) {
    chain(info, features11);
    chain(info, features12);
  }
  if (target.has(feature::kSubgroupShuffle)) {
    chain(info, size_control);
    if (adapter.version < VK_API_VERSION_1_3) extensions.push_back(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
  }
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot_product{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES,
      .shaderIntegerDotProduct = VK_TRUE};
  if (target.has(feature::kPackedDot)) chain(info, dot_product);
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR,
      .pipelineExecutableInfo = VK_TRUE};
  if (adapter.keeps_statistics) {
    extensions.push_back(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME);
    if (!has_extension(adapter.extensions, extensions.back()))
      device_error("{} gives no statistics, since its driver lacks {}", adapter.info.name, extensions.back());
    chain(info, statistics);
  }
  CooperativeFeatures cooperative;
  enable_cooperative_matrices(target, cooperative, info, extensions);
  info.enabledExtensionCount = static_cast<uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();

  VkDevice device = VK_NULL_HANDLE;
  check(instance.vkCreateDevice(adapter.handle, &info, nullptr, &device), format("open {}", adapter.info.name));
  return device;
}

}  // namespace isorun::runtime::vulkan
