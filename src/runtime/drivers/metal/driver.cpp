#include "runtime/drivers/metal/driver.h"

#include "runtime/drivers/vulkan/driver.h"

namespace isorun::runtime {

Driver metal_driver() {
  return {[] { return vulkan::list_devices(DeviceKind::Metal); },
          [](int index, const DeviceOptions& /*options*/) { return vulkan::open_device(DeviceKind::Metal, index); }};
}

}  // namespace isorun::runtime
