#include "format/target/reproducible.h"

#include <algorithm>

#include "base/error.h"
#include "format/target/spirv_abi.h"

namespace isorun {

Target make_reproducible(Target target) {
  if (target.kind == DeviceKind::Hip || target.kind == DeviceKind::Metal) {
    user_error("{} cannot promise reproducible results; choose cpu, vm, cuda or vulkan", to_string(target));
  }
  if (!is_reproducible(target)) target.features.emplace_back(feature::kReproducible);
  std::ranges::sort(target.features);
  return target;
}

bool emulates_all_floats(const Target& target) {
  // Vulkan lets a driver flush subnormals, round a multiply-add twice and choose the direction of rounding.
  return is_reproducible(target) && target.architecture == spirv_abi::kArchitecture;
}

}  // namespace isorun
