#pragma once

#include "runtime/session/buffer.h"

namespace isorun::runtime {

/// Puts the weights that `executable` uses on a device, and gives a buffer for each of `module.weights`, empty for the
/// unused. Stored weights are borrowed where the device can; so `module` must outlive the buffers.
std::vector<Buffer> load_weights(const module::Module& module, const module::Executable& executable, Device& device,
                                 Queue& queue, int threads);

}  // namespace isorun::runtime
