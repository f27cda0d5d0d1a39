#include "runtime/drivers/cuda/driver.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "format/target/nvidia_gpu.h"
#include "runtime/drivers/cuda/program.h"
#include "runtime/drivers/streams/device.h"

namespace isorun::runtime {
namespace {

using cuda::Api;
using cuda::Context;

int device_handle(const Api& api, int index) {
  int count = 0;
  api.check(api.device_count(&count), "count the NVIDIA GPUs");
  if (index < 0 || index >= count) device_error("there is no device cuda:{}; this machine has {}", index, count);
  int device = 0;
  api.check(api.device_get(&device, index), "find the GPU");
  return device;
}

int capability_of(const Api& api, int device) {
  return 10 * api.attribute(cuda::DeviceAttribute::CapabilityMajor, device) +
         api.attribute(cuda::DeviceAttribute::CapabilityMinor, device);
}

DeviceInfo describe(const Api& api, int index) {
  const int device = device_handle(api, index);
  const auto attribute = [&](cuda::DeviceAttribute which) { return api.attribute(which, device); };
  std::array<char, 256> name{};
  size_t memory_bytes = 0;
  api.check(api.device_name(name.data(), name.size() - 1, device), "query the GPU");
  api.check(api.device_memory(&memory_bytes, device), "query the GPU");

  const int capability = capability_of(api, device);
  std::optional<Target> best = best_nvidia_profile(capability);
  if (!best) {
    device_error(
        "{} has compute capability {}.{}, and the cuda device needs 7.5; use the vulkan device, or name another GPU in "
        "CUDA_VISIBLE_DEVICES",
        name.data(), capability / 10, capability % 10);
  }

  Target target = std::move(*best);
  target.compute_units = attribute(cuda::DeviceAttribute::Multiprocessors);
  target.l2_bytes = attribute(cuda::DeviceAttribute::L2Bytes);
  target.shared_bytes = attribute(cuda::DeviceAttribute::SharedBytesPerBlock);
  return {.id = format("cuda:{}", index),
          .name = name.data(),
          .vendor = "NVIDIA",
          .driver = format("CUDA {}.{}", api.version / 1000, api.version % 1000 / 10),
          .memory_bytes = memory_bytes,
          .target = std::move(target)};
}

std::shared_ptr<Device> open_cuda(int index, const DeviceOptions&) {
  const Api api;
  DeviceInfo info = describe(api, index);
  const auto context = std::make_shared<const Context>(api, device_handle(api, index));
  return streams::create_device(std::move(info), context, [context](const module::Code& code) {
    return std::make_unique<cuda::Program>(context, code);
  });
}

std::vector<DeviceInfo> enumerate() {
  const Api api;
  int count = 0;
  api.check(api.device_count(&count), "count the NVIDIA GPUs");
  if (count == 0) device_error("the NVIDIA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  std::vector<DeviceInfo> devices;
  for (int index = 0; index < count; ++index) {
    // CUDA numbers the fastest GPU first. An old one, such as a display's, ends the list and spares those before it.
    if (index > 0 && !best_nvidia_profile(capability_of(api, device_handle(api, index)))) break;
    devices.push_back(describe(api, index));
  }
  return devices;
}

}  // namespace

Driver cuda_driver() { return {.enumerate = enumerate, .open = open_cuda}; }

}  // namespace isorun::runtime
