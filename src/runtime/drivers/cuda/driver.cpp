#include "runtime/drivers/cuda/driver.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "format/target/matrix_shape.h"
#include "runtime/drivers/cuda/queue.h"
#include "runtime/drivers/streams/device.h"

namespace isorun::runtime {
namespace {

using cuda::Api;
using cuda::Context;

struct Profile {
  std::string_view name;
  /// Ten times the major compute capability plus the minor.
  int capability;
  /// Those of a typical card.
  int multiprocessors;
  int64_t l2_bytes;
  /// The least of all cards that run the profile.
  int64_t shared_bytes;
};

/// In ascending order. A profile's name is also a feature, which is how a module says what GPU it needs.
constexpr Profile kProfiles[] = {
    {"sm_75", 75, 40, 4 << 20, 64 << 10},
    {"sm_80", 80, 108, 40 << 20, 99 << 10},
    {"sm_90", 90, 132, 50 << 20, 99 << 10},
    {"sm_90a", 90, 132, 50 << 20, 227 << 10},
};

bool runs_on(const Profile& profile, int capability) {
  return profile.name.ends_with('a') ? capability == profile.capability : capability >= profile.capability;
}

Target make_target(const Profile& profile) {
  Target target{.kind = DeviceKind::Cuda,
                .name = std::string(profile.name),
                .architecture = std::string(profile.name),
                .index_type = DType::I32,
                .compute_units = profile.multiprocessors,
                .vector_bytes = 16,
                .l2_bytes = profile.l2_bytes,
                .max_threads = 1024,
                .subgroup_size = 32,
                .shared_bytes = profile.shared_bytes};
  std::vector features = {feature::kInt64, feature::kFloat64, feature::kFloat16, feature::kSmallInts,
                          feature::kSubgroupShuffle};
  if (profile.capability >= 80) features.insert(features.end(), {feature::kAsyncCopy, feature::kWarpMatrix});
  if (profile.capability >= 90) features.push_back(feature::kGridDependency);
  if (profile.name == "sm_90a") features.push_back(feature::kWideMatrix);
  for (const Profile* earlier = kProfiles; earlier <= &profile; ++earlier) features.push_back(earlier->name);
  std::ranges::sort(features);
  target.features.assign(features.begin(), features.end());
  return target;
}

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
  const Profile* best = nullptr;
  for (const Profile& profile : kProfiles) best = runs_on(profile, capability) ? &profile : best;
  if (best == nullptr) {
    device_error(
        "{} has compute capability {}.{}, and the cuda device needs 7.5; use the vulkan device, or name another GPU in "
        "CUDA_VISIBLE_DEVICES",
        name.data(), capability / 10, capability % 10);
  }

  Target target = make_target(*best);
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
  return streams::create_device(std::move(info), context,
                                [context](const module::Code& code) { return cuda::create_queue(context, code); });
}

std::vector<DeviceInfo> enumerate() {
  const Api api;
  int count = 0;
  api.check(api.device_count(&count), "count the NVIDIA GPUs");
  if (count == 0) device_error("the NVIDIA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  std::vector<DeviceInfo> devices;
  for (int index = 0; index < count; ++index) {
    // CUDA numbers the fastest GPU first. An old one, such as a display's, ends the list and spares those before it.
    if (index > 0 && !runs_on(kProfiles[0], capability_of(api, device_handle(api, index)))) break;
    devices.push_back(describe(api, index));
  }
  return devices;
}

}  // namespace

Driver cuda_driver() { return {.enumerate = enumerate, .open = open_cuda}; }

std::optional<Target> cuda_profile(std::string_view profile) {
  for (const Profile& known : kProfiles) {
    if (known.name == profile) return make_target(known);
  }
  return std::nullopt;
}

std::vector<std::string> cuda_profile_names() {
  std::vector<std::string> names;
  for (const Profile& profile : kProfiles) names.emplace_back(profile.name);
  return names;
}

}  // namespace isorun::runtime
