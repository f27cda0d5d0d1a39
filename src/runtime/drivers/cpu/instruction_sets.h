#pragma once

#include "runtime/device/device.h"

/// Each instruction set has a file, which gives its profiles on any host.
namespace isorun::runtime {

std::vector<Target> x86_64_profiles();
std::vector<Target> aarch64_profiles();
std::vector<Target> riscv_profiles();

/// The name, vendor and target of the processor that this process runs on, from the file of its instruction set.
/// Throws a DeviceError if native code cannot be generated for it.
DeviceInfo describe_processor();

/// A target with arithmetic on all types that its `bits` allow, and with `features`, which may be in any order.
Target cpu_target(std::string name, std::string architecture, int bits, std::vector<std::string> features);

}  // namespace isorun::runtime
