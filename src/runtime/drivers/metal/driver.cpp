#include "runtime/drivers/metal/driver.h"

#include "runtime/drivers/vulkan/driver.h"

namespace isorun::runtime {

Driver metal_driver() {
  return {[] { return vulkan::list_devices(DeviceKind::Metal); },
          [](int index, const DeviceOptions& /*options*/) { return vulkan::open_device(DeviceKind::Metal, index); }};
}

std::optional<Target> metal_profile(std::string_view profile) {
  if (profile != "apple7") return std::nullopt;
  Target target = vulkan_profile(profile).value();
  target.kind = DeviceKind::Metal;
  target.loop_budget = 0;
  return target;
}

std::vector<std::string> metal_profile_names() { return {"apple7"}; }

}  // namespace isorun::runtime
