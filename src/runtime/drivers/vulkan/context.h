#pragma once

#include <memory>
#include <span>
#include <type_traits>

#include "runtime/drivers/vulkan/adapter.h"

namespace isorun::runtime::vulkan {

/// Owns a Vulkan object. Its Context must outlive it.
template <typename Handle>
class Owned {
 public:
  using Destroy = void(VKAPI_PTR*)(VkDevice, Handle, const VkAllocationCallbacks*);

  Owned() = default;
  Owned(VkDevice device, Handle handle, Destroy destroy) : device_(device), handle_(handle), destroy_(destroy) {}
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(handle_, other.handle_);
    std::swap(destroy_, other.destroy_);
    return *this;
  }
  ~Owned() {
    if (handle_ != VK_NULL_HANDLE) destroy_(device_, handle_, nullptr);
  }

  Handle get() const { return handle_; }

 private:
  VkDevice device_ = VK_NULL_HANDLE;
  Handle handle_ = VK_NULL_HANDLE;
  Destroy destroy_ = nullptr;
};

/// A logical device, its functions and its one VkQueue. Any thread may use it.
class Context : public DeviceFunctions {
 public:
  Context(DeviceKind kind, int index, bool keeps_statistics = false);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  const Instance& instance() const { return instance_; }
  const Adapter& adapter() const { return adapter_; }
  VkDevice device() const { return device_; }

  template <typename Info, typename Handle>
  Owned<Handle> create(VkResult(VKAPI_PTR* make)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
                       typename Owned<Handle>::Destroy destroy, const std::type_identity_t<Info>& info,
                       std::string_view doing) const {
    Handle handle = VK_NULL_HANDLE;
    check(make(device_, &info, nullptr, &handle), doing);
    return {device_, handle, destroy};
  }

  void submit(std::span<const VkCommandBuffer> commands, VkFence fence) const;

 private:
  Instance instance_;
  Adapter adapter_;
  VkDevice device_ = VK_NULL_HANDLE;
  VkQueue queue_ = VK_NULL_HANDLE;
  mutable std::mutex queue_mutex_;
};

}  // namespace isorun::runtime::vulkan
