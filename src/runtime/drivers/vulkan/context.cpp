#include "runtime/drivers/vulkan/context.h"

#include "base/error.h"

namespace isorun::runtime::vulkan {

Context::Context(DeviceKind kind, int index, bool keeps_statistics) : instance_(kind) {
  std::vector<Adapter> adapters = find_adapters(instance_, kind);
  if (index < 0 || index >= std::ssize(adapters)) {
    device_error(
        "there is no device {}:{}; this machine has {}", to_string(kind), index,
        join(adapters, ", ", [](const Adapter& each) { return format("{} ({})", each.info.id, each.info.name); }));
  }
  adapter_ = std::move(adapters[index]);
  adapter_.keeps_statistics = keeps_statistics;
  device_ = create_device(instance_, adapter_);
#define ISORUN_VULKAN_LOAD(name) name = reinterpret_cast<PFN_##name>(instance_.vkGetDeviceProcAddr(device_, #name));
  ISORUN_VULKAN_DEVICE_FUNCTIONS(ISORUN_VULKAN_LOAD)
  vkGetDeviceQueue(device_, adapter_.queue_family, 0, &queue_);
}

Context::~Context() { vkDestroyDevice(device_, nullptr); }

void Context::submit(std::span<const VkCommandBuffer> commands, VkFence fence) const {
  instance_.check_validation();
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .commandBufferCount = static_cast<uint32_t>(commands.size()),
                          .pCommandBuffers = commands.data()};
  const std::scoped_lock lock(queue_mutex_);
  check(vkQueueSubmit(queue_, 1, &info, fence), "submit work");
}

}  // namespace isorun::runtime::vulkan
