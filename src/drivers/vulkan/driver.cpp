#include "drivers/vulkan/driver.h"

#include "drivers/vulkan/queue.h"
#include "module/spirv_abi.h"

namespace isorun::runtime {
namespace {

class VulkanDevice final : public Device {
 public:
  explicit VulkanDevice(int index)
      : context_(std::make_shared<vulkan::Context>(index)), allocator_(std::make_shared<vulkan::Allocator>(context_)) {}

  const DeviceInfo& info() const override { return context_->adapter().info; }
  std::shared_ptr<Memory> allocate(size_t bytes) override { return allocator_->allocate(bytes); }
  std::shared_ptr<Memory> borrow(std::span<const std::byte> /*bytes*/) override { return nullptr; }

  std::unique_ptr<Queue> load(const module::Code& code, const Target& target) override {
    return vulkan::make_queue(context_, allocator_, code, target);
  }

 private:
  std::shared_ptr<const vulkan::Context> context_;
  std::shared_ptr<vulkan::Allocator> allocator_;
};

std::vector<DeviceInfo> enumerate_devices() {
  const vulkan::Instance instance;
  std::vector<DeviceInfo> devices;
  for (const vulkan::Adapter& adapter : vulkan::find_adapters(instance)) devices.push_back(adapter.info);
  return devices;
}

std::shared_ptr<Device> open_device(int index, const DeviceOptions& /*options*/) {
  return std::make_shared<VulkanDevice>(index);
}

}  // namespace

Driver vulkan_driver() { return {enumerate_devices, open_device}; }

std::optional<Target> vulkan_profile(std::string_view profile) {
  // The loop budget is lavapipe's, so that a profile's code runs on every device.
  Target target{.kind = DeviceKind::Vulkan,
                .name = std::string(profile),
                .architecture = std::string(module::spirv::kArchitecture),
                .index_type = DType::I32,
                .compute_units = 4,
                .max_threads = 128,
                .shared_bytes = 16 << 10,
                .loop_budget = 65535};
  if (profile == "min") return target;
  if (profile != "android") return std::nullopt;
  // The Android Baseline profile of 2022 adds nothing that kernels use, so only the cost model differs.
  target.compute_units = 8;
  return target;
}

std::vector<std::string> vulkan_profile_names() { return {"min", "android"}; }

}  // namespace isorun::runtime
