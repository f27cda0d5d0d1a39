#pragma once

#include "runtime/device/device.h"

namespace isorun::runtime {

/// The name, vendor and target of the processor that this process runs on. Throws a DeviceError if native code cannot
/// be generated for it.
DeviceInfo describe_processor();

}  // namespace isorun::runtime
