#pragma once

#include "runtime/device/device.h"
#include "runtime/drivers/hip/api.h"

namespace isorun::runtime::hip {

/// A stream of its own that runs `code`, launch by launch.
std::unique_ptr<Queue> create_queue(const std::shared_ptr<const Context>& context, const module::Code& code);

}  // namespace isorun::runtime::hip
