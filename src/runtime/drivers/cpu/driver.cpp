#include "runtime/drivers/cpu/driver.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/machine.h"
#include "format/target/processors.h"
#include "runtime/device/host_device.h"
#include "runtime/device/host_limits.h"
#include "runtime/drivers/cpu/mapped_image.h"
#include "runtime/drivers/cpu/processor.h"

namespace isorun::runtime {
namespace {

using KernelFunction = void(const uint64_t* buffers, const Bits* scalars, int64_t group, std::byte* shared);

DeviceInfo describe_host() {
  // Asked once, since under a hypervisor each CPUID instruction traps.
  static const DeviceInfo processor = [] {
    DeviceInfo info = describe_processor();
    info.id = "cpu:0";
    info.driver = "native code";
    if (const int64_t bytes = os::cache_bytes(1); bytes > 0) info.target.l1_bytes = bytes;
    if (const int64_t bytes = os::cache_bytes(2); bytes > 0) info.target.l2_bytes = bytes;
    if (available_cpus() >= kServerCores * 3 / 4) info.target.compute_units = kServerCores;
    return info;
  }();
  DeviceInfo info = processor;
  info.memory_bytes = available_memory();
  return info;
}

class CpuQueue final : public HostQueue {
 public:
  CpuQueue(HostDevice& device, const module::Code& code, std::span<KernelFunction* const> functions)
      : HostQueue(device.threads()), code_(code), functions_(functions) {
    int64_t shared_bytes = 1;
    for (const module::KernelInfo& kernel : code.kernels) shared_bytes = std::max(shared_bytes, kernel.shared_bytes);
    for (int worker = 0; worker < pool_.size(); ++worker) scratch_.push_back(device.allocate(shared_bytes));
  }

 private:
  void run(const Batch& batch, const Dispatch& dispatch) override {
    addresses_.resize(code_.kernels[dispatch.kernel].writes.size());
    for (size_t i = 0; i < addresses_.size(); ++i) {
      addresses_[i] = reinterpret_cast<uintptr_t>(host_address(batch.buffers[dispatch.first_buffer + i]));
    }
    const auto task = [function = functions_[dispatch.kernel], buffers = addresses_.data(),
                       scalars = batch.scalars.data() + dispatch.first_scalar, scratch = scratch_.data()](
                          int64_t group, int worker) { function(buffers, scalars, group, scratch[worker]->host()); };

    if (dispatch.groups > 1 && pool_.size() > 1) return pool_.run(dispatch.groups, task);
    for (int64_t group = 0; group < dispatch.groups; ++group) task(group, 0);
  }

  const module::Code& code_;
  std::span<KernelFunction* const> functions_;
  /// Each worker's Shared memory.
  std::vector<std::shared_ptr<Memory>> scratch_;
  std::vector<uint64_t> addresses_;
};

class CpuProgram final : public Program {
 public:
  CpuProgram(HostDevice& device, const module::Code& code) : device_(device), code_(code) {
    for (const Bytes& image : code.images) images_.emplace_back(image.span());
    for (const module::KernelInfo& kernel : code.kernels) {
      functions_.push_back(reinterpret_cast<KernelFunction*>(images_.at(kernel.image).function(kernel.name)));
    }
  }

  std::unique_ptr<Queue> create_queue() override { return std::make_unique<CpuQueue>(device_, code_, functions_); }

 private:
  HostDevice& device_;
  const module::Code& code_;
  std::vector<MappedImage> images_;
  std::vector<KernelFunction*> functions_;
};

class CpuDevice final : public HostDevice {
 public:
  using HostDevice::HostDevice;

  std::unique_ptr<Program> load(const module::Code& code, const Target& target) override {
    if (target.architecture != info().target.architecture) {
      device_error("code for {} cannot run on this {} processor", target.architecture, info().target.architecture);
    }
    return std::make_unique<CpuProgram>(*this, code);
  }
};

}  // namespace

Driver cpu_driver() {
  return {.enumerate = [] { return std::vector{describe_host()}; },
          .open = [](int index, const DeviceOptions& options) -> std::shared_ptr<Device> {
            if (index != 0) device_error("there is no device cpu:{}; the only one is cpu:0", index);
            return std::make_shared<CpuDevice>(describe_host(), options);
          }};
}

}  // namespace isorun::runtime
