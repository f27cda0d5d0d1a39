#pragma once

#include "runtime/session/buffer.h"

namespace isorun::runtime {

/// Gives each of `buffers`, which has its size, a place in a new block that it may share with its neighbours, and a
/// lease of that. GPUs allow few allocations, make each slowly, and round each up by as much as 2 MiB.
void allocate_in_slabs(Device& device, std::span<Buffer* const> buffers);

}  // namespace isorun::runtime
