#pragma once

#include "runtime/drivers/vm/launch.h"

namespace isorun::runtime {

/// For kernels of one thread, with I64 positions and no workgroup operation. An access outside a memory is a
/// DeviceError.
std::unique_ptr<GroupInterpreter> make_vm_interpreter();

}  // namespace isorun::runtime
