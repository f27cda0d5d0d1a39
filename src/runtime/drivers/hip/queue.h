#pragma once

#include "runtime/device/device.h"
#include "runtime/drivers/hip/api.h"

namespace isorun::runtime::hip {

/// Its queues launch kernels one by one.
std::unique_ptr<Program> load_program(const std::shared_ptr<const Context>& context, const module::Code& code);

}  // namespace isorun::runtime::hip
