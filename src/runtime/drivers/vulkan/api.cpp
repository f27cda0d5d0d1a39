#include "runtime/drivers/vulkan/api.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "base/error.h"
#include "runtime/device/shared_library.h"

namespace isorun::runtime::vulkan {
namespace {

std::string explain(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY: return "the host is out of memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: return "the device is out of memory";
    case VK_ERROR_DEVICE_LOST: return "the device was lost, through a fault, a reset or a watchdog; open it again";
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      return "no driver is installed; install your GPU's, or mesa-vulkan-drivers for one that runs on the CPU";
    case VK_ERROR_INITIALIZATION_FAILED: return "the driver could not start; check it with vulkaninfo";
    case VK_ERROR_LAYER_NOT_PRESENT: return "ISORUN_VULKAN_VALIDATE needs the package vulkan-validationlayers";
    default: return format("VkResult {}", static_cast<int>(result));
  }
}

bool wants_validation() {
  const char* setting = std::getenv("ISORUN_VULKAN_VALIDATE");
  return setting != nullptr && std::string_view(setting) == "1";
}

}  // namespace

void check(VkResult result, std::string_view doing) {
  if (result < 0) device_error("Vulkan failed to {}: {}", doing, explain(result));
}

bool has_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::ranges::any_of(extensions, [&](const auto& extension) { return extension.extensionName == name; });
}

#define ISORUN_VULKAN_FIND(instance, name) reinterpret_cast<PFN_##name>(find_(instance, #name))

Instance::Instance(DeviceKind kind) {
  // MoltenVK also works with no loader.
  const SharedLibrary loader(
      {"libvulkan.so.1", "libvulkan.so", "libMoltenVK.so"},
      kind == DeviceKind::Metal
          ? kMetalAdvice
          : "install the Vulkan loader (libvulkan1) and your GPU's driver, or mesa-vulkan-drivers");
  loader.bind(find_, "vkGetInstanceProcAddr");
  if (const auto get_version = ISORUN_VULKAN_FIND(nullptr, vkEnumerateInstanceVersion)) get_version(&version_);
  if (version_ < VK_API_VERSION_1_1)
    device_error("the Vulkan loader has only version 1.0, and 1.1 is needed: update it");
  version_ = std::min(version_, VK_API_VERSION_1_3);

  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "isorun", .apiVersion = version_};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
  const auto available = list_of<VkExtensionProperties>([&](uint32_t* count, VkExtensionProperties* items) {
    check(ISORUN_VULKAN_FIND(nullptr, vkEnumerateInstanceExtensionProperties)(nullptr, count, items),
          "list extensions");
  });
  std::vector<const char*> extensions;
  if (has_extension(available, VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME)) {
    extensions.push_back(VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME);
    info.flags |= VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
  }

  const bool validate = wants_validation();
  const char* const layer = "VK_LAYER_KHRONOS_validation";
  const VkValidationFeatureEnableEXT synchronisation = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  VkValidationFeaturesEXT checks{.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                 .enabledValidationFeatureCount = 1,
                                 .pEnabledValidationFeatures = &synchronisation};
  if (validate) {
    const auto layers = list_of<VkLayerProperties>([&](uint32_t* count, VkLayerProperties* items) {
      check(ISORUN_VULKAN_FIND(nullptr, vkEnumerateInstanceLayerProperties)(count, items), "list layers");
    });
    const auto is_ours = [&](const VkLayerProperties& each) { return each.layerName == std::string_view(layer); };
    if (const auto found = std::ranges::find_if(layers, is_ours); found != layers.end())
      layer_release_ = found->specVersion;
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &layer;
    extensions.insert(extensions.end(), {VK_EXT_DEBUG_UTILS_EXTENSION_NAME, VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME});
    chain(info, checks);
  }
  info.enabledExtensionCount = static_cast<uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();
  const VkResult result = ISORUN_VULKAN_FIND(nullptr, vkCreateInstance)(&info, nullptr, &handle_);
  if (kind == DeviceKind::Metal && result == VK_ERROR_INCOMPATIBLE_DRIVER) device_error("{}", kMetalAdvice);
  check(result, "start");

#define ISORUN_VULKAN_LOAD(name) name = ISORUN_VULKAN_FIND(handle_, name);
  ISORUN_VULKAN_INSTANCE_FUNCTIONS(ISORUN_VULKAN_LOAD)
  if (validate) listen_to_validation();
}

Instance::~Instance() {
  if (messenger_ != VK_NULL_HANDLE) vkDestroyDebugUtilsMessengerEXT(handle_, messenger_, nullptr);
  // The loader unloads the drivers with the last instance. NVIDIA's fails to load again after a dozen times or so, so
  // one instance stays for the life of the process.
  static std::atomic_flag one_is_kept;
  if (one_is_kept.test_and_set()) vkDestroyInstance(handle_, nullptr);
}

void Instance::listen_to_validation() {
  const auto listen = [](VkDebugUtilsMessageSeverityFlagBitsEXT, VkDebugUtilsMessageTypeFlagsEXT,
                         const VkDebugUtilsMessengerCallbackDataEXT* data, void* self) -> VkBool32 {
    auto& instance = *static_cast<Instance*>(self);
    const std::scoped_lock lock(instance.mutex_);
    if (instance.first_fault_.empty()) instance.first_fault_ = data->pMessage;
    return VK_FALSE;
  };
  const VkDebugUtilsMessengerCreateInfoEXT info{.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
                                                .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
                                                .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
                                                .pfnUserCallback = listen,
                                                .pUserData = this};
  check(vkCreateDebugUtilsMessengerEXT(handle_, &info, nullptr, &messenger_), "listen to the validation layer");
}

void Instance::check_validation() const {
  if (messenger_ == VK_NULL_HANDLE) return;
  const std::scoped_lock lock(mutex_);
  if (!first_fault_.empty()) internal_error("Vulkan validation: {}", first_fault_);
}

}  // namespace isorun::runtime::vulkan
