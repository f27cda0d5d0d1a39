#pragma once

#include "runtime/device/device.h"

namespace isorun::runtime {

/// Interprets the bytecode of a GPU target on the CPU, and reports its faults. There is always one such device. It runs
/// the Target of any GPU profile whose kind has been changed to Sim; its own, for when none is named, has every
/// feature.
Driver sim_driver();

}  // namespace isorun::runtime
