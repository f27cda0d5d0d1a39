#pragma once

#include "runtime/device/device.h"

namespace isorun::runtime {

/// Runs native code on the host's processor.
Driver cpu_driver();

}  // namespace isorun::runtime
