#include "runtime/device/host_limits.h"

#include "base/os/machine.h"

namespace isorun::runtime {

int available_cpus() { return os::usable_cpus(); }

uint64_t available_memory() {
  // Reading a dozen kernel files would be a quarter of the time that a small session takes to open.
  static const uint64_t bytes = os::memory_limit();
  return bytes;
}

}  // namespace isorun::runtime
