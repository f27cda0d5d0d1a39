#include <sys/sysctl.h>

#include "base/os/machine.h"

namespace isorun::os {

bool permit_tile_registers() { return false; }

bool has_arm_extension(std::string_view name) {
  const char* key = name == "lse"        ? "hw.optional.arm.FEAT_LSE"
                    : name == "fullfp16" ? "hw.optional.arm.FEAT_FP16"
                    : name == "dotprod"  ? "hw.optional.arm.FEAT_DotProd"
                    : name == "i8mm"     ? "hw.optional.arm.FEAT_I8MM"
                    : name == "bf16"     ? "hw.optional.arm.FEAT_BF16"
                                         : nullptr;
  int value = 0;
  size_t size = sizeof value;
  return key != nullptr && sysctlbyname(key, &value, &size, nullptr, 0) == 0 && value != 0;
}

}  // namespace isorun::os
