#if defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "base/function_ref.h"
#include "runtime/drivers/cpu/instruction_sets.h"

namespace isorun::runtime {
namespace {

struct Extension {
  std::string_view name;
  /// What Linux and Android set in AT_HWCAP.
  uint32_t capabilities;
  /// What macOS calls it.
  const char* key;
};

constexpr Extension kExtensions[] = {
    {"lse", 1 << 8, "hw.optional.arm.FEAT_LSE"},
    {"fullfp16", 1 << 9 | 1 << 10, "hw.optional.arm.FEAT_FP16"},
    {"dotprod", 1 << 20, "hw.optional.arm.FEAT_DotProd"},
};

Target make_target(std::string name, FunctionRef<bool(const Extension&)> present) {
  // Every AArch64 application processor has NEON, and converts between f16 and f32.
  std::vector<std::string> features = {"neon", std::string(feature::kFloat16)};
  for (const Extension& extension : kExtensions) {
    if (present(extension)) features.emplace_back(extension.name);
  }
  Target target = cpu_target(std::move(name), "aarch64", 64, std::move(features));
  target.vector_registers = 32;
  // A thread may move to a little core at any time, so blocks are sized for one unless the system says more.
  target.l2_bytes = 256 << 10;
  return target;
}

#if defined(__aarch64__)
bool host_has(const Extension& extension) {
#if defined(__APPLE__)
  int value = 0;
  size_t size = sizeof value;
  return sysctlbyname(extension.key, &value, &size, nullptr, 0) == 0 && value != 0;
#else
  return (getauxval(AT_HWCAP) & extension.capabilities) == extension.capabilities;
#endif
}
#endif

}  // namespace

std::vector<Target> aarch64_profiles() {
  return {make_target("armv8.2", [](const Extension&) { return true; })};
}

#if defined(__aarch64__)
DeviceInfo describe_processor() { return {.name = "AArch64 processor", .target = make_target("host", &host_has)}; }
#endif

}  // namespace isorun::runtime
