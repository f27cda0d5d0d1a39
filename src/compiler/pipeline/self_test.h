#pragma once

#include "runtime/device/device.h"

namespace isorun::compiler {

/// Compiles a small kernel for `target`, runs it on `device` and checks its answer. Any failure is a DeviceError.
void run_self_test(const std::shared_ptr<runtime::Device>& device, const Target& target);

}  // namespace isorun::compiler
