#include "runtime/drivers/cpu/instruction_sets.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/drivers/cpu/driver.h"

namespace isorun::runtime {
namespace {

std::vector<Target> all_profiles() {
  std::vector<Target> all;
  for (const auto profiles : {x86_64_profiles, aarch64_profiles, riscv_profiles}) {
    for (Target& target : profiles()) all.push_back(std::move(target));
  }
  return all;
}

}  // namespace

#if !defined(__x86_64__) && !defined(__aarch64__) && !defined(__riscv)
DeviceInfo describe_processor() {
  device_error("the cpu device needs an x86-64, AArch64 or RISC-V processor; use the vm device");
}
#endif

Target cpu_target(std::string name, std::string architecture, int bits, std::vector<std::string> features) {
  features.emplace_back(feature::kSmallInts);
  // On 32 bits LLVM would call a library to divide and convert these, and an image imports nothing.
  if (bits == 64) features.insert(features.end(), {std::string(feature::kInt64), std::string(feature::kFloat64)});
  std::ranges::sort(features);
  return {DeviceKind::Cpu, std::move(name), std::move(architecture), std::move(features),
          bits == 64 ? DType::I64 : DType::I32};
}

std::vector<std::string> cpu_profile_names() {
  std::vector<std::string> names;
  for (const Target& target : all_profiles()) names.push_back(target.name);
  return names;
}

std::optional<Target> cpu_profile(std::string_view profile) {
  const std::vector<Target> all = all_profiles();
  const auto target = std::ranges::find(all, profile, &Target::name);
  return target != all.end() ? std::optional(*target) : std::nullopt;
}

}  // namespace isorun::runtime
