#pragma once

#include "compiler/ops/random.h"

/// A session counts the times that random operators have run, and each makes its key of the count and a seed. So
/// numbers differ from node to node, trip to trip and run to run, and are the same on every device.
namespace isorun::compiler::import::onnx {

/// Advances the count. A node with no `seed` of its own takes the session's.
ops::RandomKey next_key(tensor::Builder& b, std::optional<uint32_t> seed);

/// Gives `program` the variables that hold the count and the seed, if any of its functions needs them.
void declare_random_state(tensor::Program& program);

}  // namespace isorun::compiler::import::onnx
