#pragma once

#include "runtime/device.h"

namespace isorun::runtime {

/// The processor that this process runs on. Throws a DeviceError if native code cannot be generated for it.
DeviceInfo describe_host();

}  // namespace isorun::runtime
