#include "runtime/drivers/hip/driver.h"

#include <algorithm>

#include "base/error.h"
#include "format/target/amd_gpu.h"
#include "runtime/drivers/hip/queue.h"
#include "runtime/drivers/streams/device.h"

namespace isorun::runtime {
namespace {

int count_devices(const hip::Api& api) {
  int count = 0;
  const hip::Result result = api.device_count(&count);
  if (result == hip::kNoDevice || (result == streams::kSuccess && count == 0)) {
    device_error("HIP finds no AMD GPU; check rocminfo, this user's access to /dev/kfd, and HIP_VISIBLE_DEVICES");
  }
  api.check(result, "count the AMD GPUs");
  return count;
}

/// The start of `text`, up to a zero byte or to `end`.
std::string_view text_before(std::span<const char> text, char end = 0) {
  return {text.begin(), std::ranges::find_if(text, [&](char letter) { return letter == 0 || letter == end; })};
}

/// Every GPU is described, with a profile or without, since many machines have an integrated one beside their card.
DeviceInfo describe(const hip::Api& api, int index) {
  hip::Properties properties{};
  int version = 0;
  api.check(api.device_properties(&properties, index), "query the GPU");
  api.check(api.runtime_version(&version), "read HIP's version");
  return {.id = format("hip:{}", index),
          .name = std::string(text_before(properties.name)),
          .vendor = "AMD",
          .driver = format("HIP {}.{}", version / 10'000'000, version / 100'000 % 100),
          .memory_bytes = properties.memory_bytes,
          .target = amd_target({text_before(properties.architecture, ':'), properties.multiprocessors,
                                properties.l2_bytes, static_cast<int64_t>(properties.shared_bytes_per_block)})};
}

std::vector<DeviceInfo> enumerate() {
  const hip::Api api;
  std::vector<DeviceInfo> devices(count_devices(api));
  for (int index = 0; index < std::ssize(devices); ++index) devices[index] = describe(api, index);
  return devices;
}

std::shared_ptr<Device> open_hip(int index, const DeviceOptions&) {
  const hip::Api api;
  const int count = count_devices(api);
  if (index < 0 || index >= count) device_error("there is no device hip:{}; this machine has {}", index, count);
  const auto context = std::make_shared<const hip::Context>(api, index);
  return streams::create_device(describe(api, index), context,
                                [context](const module::Code& code) { return hip::load_program(context, code); });
}

}  // namespace

Driver hip_driver() { return {.enumerate = enumerate, .open = open_hip}; }

}  // namespace isorun::runtime
