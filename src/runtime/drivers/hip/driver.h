#pragma once

#include "runtime/device/device.h"

namespace isorun::runtime {

/// Runs code objects on AMD GPUs through HIP's runtime library, which is opened on first use.
Driver hip_driver();

}  // namespace isorun::runtime
