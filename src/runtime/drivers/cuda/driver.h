#pragma once

#include "runtime/device/device.h"

namespace isorun::runtime {

/// Runs PTX on NVIDIA GPUs through the driver API. The library is opened on first use, and no toolkit is needed.
Driver cuda_driver();

}  // namespace isorun::runtime
