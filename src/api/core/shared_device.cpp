#include "api/core/shared_device.h"

#include <map>
#include <mutex>
#include <tuple>

#include "base/os/program.h"
#include "runtime/drivers/registry.h"

namespace isorun::api {

std::shared_ptr<runtime::Device> shared_device(const runtime::DeviceName& name, int threads) {
  // These have a number of threads for each session.
  if (computes_in_process(name.kind)) return runtime::open_device(name, {threads});
  static std::mutex mutex;
  // The child of a fork cannot use its parent's devices.
  static std::map<std::tuple<int64_t, DeviceKind, int>, std::weak_ptr<runtime::Device>> open;
  const std::lock_guard lock(mutex);
  std::weak_ptr<runtime::Device>& known = open[{os::process_id(), name.kind, name.index}];
  std::shared_ptr<runtime::Device> device = known.lock();
  if (device == nullptr) known = device = runtime::open_device(name);
  return device;
}

}  // namespace isorun::api
