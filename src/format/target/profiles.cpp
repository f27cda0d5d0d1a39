#include "format/target/profiles.h"

#include <algorithm>

#include "base/error.h"
#include "format/target/amd_gpu.h"
#include "format/target/matrix_instructions.h"
#include "format/target/nvidia_gpu.h"
#include "format/target/processors.h"
#include "format/target/spirv_abi.h"

namespace isorun {
namespace {

/// What every Vulkan device has. The loop budget is lavapipe's, so that a profile's code runs on every device.
Target vulkan_target(std::string name, int compute_units) {
  return {.kind = DeviceKind::Vulkan,
          .name = std::move(name),
          .architecture = std::string(spirv_abi::kArchitecture),
          .index_type = DType::I32,
          .compute_units = compute_units,
          .max_threads = 128,
          .shared_bytes = 16 << 10,
          .loop_budget = 65535};
}

/// What the Vulkan driver makes of MoltenVK's answers on an A14 or M1. Metal has no f64, and MoltenVK promises neither
/// f16 subnormals nor a subgroup size.
Target apple7_target(DeviceKind kind) {
  Target target = vulkan_target("apple7", 8);
  target.kind = kind;
  target.features = {std::string(spirv_abi::kDeviceAddress), std::string(feature::kInt64),
                     spirv_abi::float_control(spirv_abi::kKeepSpecials, 16),
                     spirv_abi::float_control(spirv_abi::kKeepSpecials, 32), std::string(feature::kSmallInts)};
  target.max_threads = 1024;
  target.shared_bytes = 32 << 10;
  if (kind == DeviceKind::Metal) target.loop_budget = 0;
  return target;
}

/// A desktop GPU as Vulkan shows it. The two shapes differ, so that both a square and an oblong one can be tried.
Target cooperative_target() {
  Target target = sim_target();
  target.name = "cooperative";
  target.shared_bytes = 48 << 10;
  std::erase_if(target.features, [](const std::string& name) {
    return name == feature::kAsyncCopy || name == feature::kWarpMatrix || name == feature::kGridDependency;
  });
  target.features.push_back(cooperative_feature(DType::F16, {16, 16, 16}));
  target.features.push_back(cooperative_feature(DType::BF16, {8, 16, 32}));
  target.features.push_back(cooperative_feature(DType::I8, {16, 16, 32}));
  std::ranges::sort(target.features);
  return target;
}

Target fragments_target() {
  Target target = cooperative_target();
  target.name = "fragments";
  target.features.emplace_back(feature::kMatrixFragments);
  std::ranges::sort(target.features);
  return target;
}

std::vector<Target> simulated_profiles() {
  std::vector<Target> targets = {cooperative_target(), fragments_target()};
  for (int number = 0; number < kDeviceKindCount; ++number) {
    const auto kind = static_cast<DeviceKind>(number);
    if (kind == DeviceKind::Sim) continue;
    for (Target& target : profiles_of(kind)) {
      target.kind = DeviceKind::Sim;
      if (std::ranges::count(targets, target.name, &Target::name) == 0) targets.push_back(std::move(target));
    }
  }
  return targets;
}

}  // namespace

/// Vectors are wide so that each dispatch does much work, and few so that they stay in the first-level cache.
Target vm_target() {
  return {.kind = DeviceKind::Vm,
          .architecture = "bytecode",
          .features = {std::string(feature::kFloat64), std::string(feature::kInt64), std::string(feature::kSmallInts)},
          .vector_bytes = 256,
          .vector_registers = 16};
}

Target sim_target() {
  Target target{.kind = DeviceKind::Sim,
                .architecture = "bytecode",
                .index_type = DType::I32,
                .compute_units = 16,
                .max_threads = 1024,
                .subgroup_size = 32,
                .shared_bytes = 96 << 10};
  for (const std::string_view name :
       {feature::kInt64, feature::kFloat64, feature::kFloat16, feature::kSmallInts, feature::kSubgroupShuffle,
        feature::kAsyncCopy, feature::kWarpMatrix, feature::kGridDependency}) {
    target.features.emplace_back(name);
  }
  std::ranges::sort(target.features);
  return target;
}

std::vector<Target> profiles_of(DeviceKind kind) {
  switch (kind) {
    case DeviceKind::Cpu: return cpu_profiles();
    case DeviceKind::Vm: return {};
    // The Android Baseline profile of 2022 adds nothing that kernels use, so only the cost model differs.
    case DeviceKind::Vulkan: return {vulkan_target("min", 4), vulkan_target("android", 8), apple7_target(kind)};
    case DeviceKind::Cuda: return nvidia_profiles();
    case DeviceKind::Hip: return amd_profiles();
    case DeviceKind::Metal: return {apple7_target(kind)};
    case DeviceKind::Sim: return simulated_profiles();
  }
  internal_error("no such kind of device");
}

Target find_profile(DeviceKind kind, std::string_view name) {
  const std::vector<Target> targets = profiles_of(kind);
  const auto target = std::ranges::find(targets, name, &Target::name);
  if (target == targets.end()) {
    user_error("{} has no profile \"{}\"; it has: {}", to_string(kind), name,
               targets.empty() ? "none" : join(targets, ", ", [](const Target& other) { return other.name; }));
  }
  return *target;
}

}  // namespace isorun
