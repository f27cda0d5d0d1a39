#pragma once

#include "runtime/device/device.h"
#include "runtime/drivers/cuda/api.h"

namespace isorun::runtime::cuda {

/// A stream of its own that runs `code`.
std::unique_ptr<Queue> create_queue(const std::shared_ptr<const Context>& context, const module::Code& code);

}  // namespace isorun::runtime::cuda
