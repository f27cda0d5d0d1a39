#pragma once

#include <functional>

#include "runtime/session/interpreter.h"
#include "runtime/session/tensor.h"

namespace isorun::runtime {

using LoadProgress = std::function<void(std::string_view stage, size_t done, size_t total)>;

/// Puts the weights that `code.executable` uses on its device. Stored ones are borrowed where the device can.
/// `parameters` has a tensor for each of the module's, and is not needed afterwards.
void load_weights(LoadedCode& code, std::span<const Tensor> parameters, Interpreter& interpreter, int threads,
                  const LoadProgress& progress);

}  // namespace isorun::runtime
