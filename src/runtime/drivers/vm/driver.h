#pragma once

#include "runtime/device/device.h"

namespace isorun::runtime {

/// Interprets portable bytecode on the CPU. There is always one such device.
Driver vm_driver();

}  // namespace isorun::runtime
