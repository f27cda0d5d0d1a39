#include "runtime/drivers/vulkan/driver.h"

#include "format/module/spirv_abi.h"
#include "runtime/drivers/vulkan/queue.h"

namespace isorun::runtime {
namespace {

class VulkanDevice final : public Device {
 public:
  VulkanDevice(DeviceKind kind, int index)
      : context_(std::make_shared<vulkan::Context>(kind, index)),
        allocator_(std::make_shared<vulkan::Allocator>(context_)) {}

  const DeviceInfo& info() const override { return context_->adapter().info; }
  std::shared_ptr<Memory> allocate(size_t bytes) override { return allocator_->allocate(bytes); }
  std::shared_ptr<Memory> allocate_mapped(size_t bytes) override { return allocator_->allocate_mapped(bytes); }
  std::shared_ptr<Memory> borrow(std::span<const std::byte> /*bytes*/) override { return nullptr; }

  std::unique_ptr<Queue> load(const module::Code& code, const Target& target) override {
    return vulkan::make_queue(context_, allocator_, code, target);
  }

 private:
  std::shared_ptr<const vulkan::Context> context_;
  std::shared_ptr<vulkan::Allocator> allocator_;
};

/// What `find_adapters` makes of MoltenVK's answers on an A14 or M1. Metal has no f64, and MoltenVK promises neither
/// f16 subnormals nor a subgroup size.
Target with_apple7_limits(Target target) {
  namespace abi = module::spirv;
  target.features = {std::string(abi::kDeviceAddress), std::string(feature::kInt64),
                     abi::float_control(abi::kKeepSpecials, 16), abi::float_control(abi::kKeepSpecials, 32),
                     std::string(feature::kSmallInts)};
  target.compute_units = 8;
  target.max_threads = 1024;
  target.shared_bytes = 32 << 10;
  return target;
}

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
          [](int index, const DeviceOptions& /*options*/) { return vulkan::open_device(DeviceKind::Vulkan, index); }};
}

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
  if (profile == "apple7") return with_apple7_limits(std::move(target));
  if (profile != "android") return std::nullopt;
  // The Android Baseline profile of 2022 adds nothing that kernels use, so only the cost model differs.
  target.compute_units = 8;
  return target;
}

std::vector<std::string> vulkan_profile_names() { return {"min", "android", "apple7"}; }

}  // namespace isorun::runtime
