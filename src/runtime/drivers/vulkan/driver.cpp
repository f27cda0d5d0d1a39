#include "runtime/drivers/vulkan/driver.h"

#include "runtime/drivers/vulkan/fragment_probe.h"
#include "runtime/drivers/vulkan/queue.h"
#include "runtime/drivers/vulkan/statistics.h"

namespace isorun::runtime {
namespace {

class VulkanDevice final : public Device {
 public:
  VulkanDevice(DeviceKind kind, int index)
      : context_(std::make_shared<vulkan::Context>(kind, index)),
        allocator_(std::make_shared<vulkan::Allocator>(context_)),
        info_(context_->adapter().info) {
    if (info_.target.has(feature::kMatrixFragments) && !vulkan::has_expected_fragments(*this))
      std::erase(info_.target.features, feature::kMatrixFragments);
  }

  const DeviceInfo& info() const override { return info_; }
  std::shared_ptr<Memory> allocate(size_t bytes) override { return allocator_->allocate(bytes); }
  std::shared_ptr<Memory> allocate_mapped(size_t bytes) override { return allocator_->allocate_mapped(bytes); }
  std::shared_ptr<Memory> borrow(std::span<const std::byte> /*bytes*/) override { return nullptr; }

  std::unique_ptr<Program> load(const module::Code& code, const Target& target) override {
    return vulkan::load_program(context_, allocator_, code, target);
  }

 private:
  std::shared_ptr<const vulkan::Context> context_;
  std::shared_ptr<vulkan::Allocator> allocator_;
  DeviceInfo info_;
};

}  // namespace

std::vector<DeviceInfo> vulkan::list_devices(DeviceKind kind) {
  const Instance instance(kind);
  std::vector<DeviceInfo> devices;
  for (const Adapter& adapter : find_adapters(instance, kind)) devices.push_back(adapter.info);
  return devices;
}

std::shared_ptr<Device> vulkan::open_device(DeviceKind kind, int index) {
  return std::make_shared<VulkanDevice>(kind, index);
}

Driver vulkan_driver() {
  return {[] { return vulkan::list_devices(DeviceKind::Vulkan); },
          [](int index, const DeviceOptions& /*options*/) { return vulkan::open_device(DeviceKind::Vulkan, index); },
          vulkan::kernel_statistics};
}

}  // namespace isorun::runtime
