#include "format/target/compatibility.h"

#include "base/format.h"
#include "format/target/amd_gpu.h"
#include "format/target/reproducible.h"

namespace isorun {

std::string why_not_runnable(const Target& code, const Target& device) {
  if (device.kind == DeviceKind::Sim) return "";
  // PTX and SPIR-V also run on later devices, so features say which generation they need.
  const bool is_machine_code = code.kind == DeviceKind::Cpu || code.kind == DeviceKind::Hip;
  if (is_machine_code && code.architecture != device.architecture) {
    return format("it is for {}, and the device is {}", code.architecture, device.architecture);
  }
  std::vector<std::string> missing;
  for (const std::string& feature : code.features) {
    if (!device.has(feature) && feature != feature::kReproducible) missing.push_back(feature);
  }
  if (!missing.empty()) return format("the device lacks {}", join(missing, ", "));
  if (code.max_threads > device.max_threads) {
    return format("it needs workgroups of {} threads, and the device allows {}", code.max_threads, device.max_threads);
  }
  if (code.shared_bytes > device.shared_bytes) {
    return format("it needs {} bytes of shared memory, and the device has {}", code.shared_bytes, device.shared_bytes);
  }
  if (code.has(feature::kSubgroupShuffle) && code.subgroup_size != device.subgroup_size) {
    return format("it needs subgroups of {}, and the device has {}", code.subgroup_size, device.subgroup_size);
  }
  if (device.loop_budget != 0 && (code.loop_budget == 0 || code.loop_budget > device.loop_budget)) {
    return format("the device stops loops after {} iterations", device.loop_budget);
  }
  return "";
}

std::string why_not_compilable(const Target& device) {
  // Other GPUs run PTX or SPIR-V that was made for older ones.
  if (device.kind != DeviceKind::Hip || is_known_amd_processor(device.architecture)) return "";
  return format("no code can be made for {}, which LLVM 19 does not know", device.architecture);
}

}  // namespace isorun
