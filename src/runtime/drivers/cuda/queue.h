#pragma once

#include "runtime/device/device.h"
#include "runtime/drivers/cuda/api.h"
#include "runtime/drivers/cuda/program.h"

namespace isorun::runtime::cuda {

/// A stream of its own that runs `program`, and replays its batches as graphs.
std::unique_ptr<Queue> make_queue(const std::shared_ptr<const Context>& context, Program& program);

}  // namespace isorun::runtime::cuda
