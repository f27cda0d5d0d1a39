#pragma once

#include "ops/random.h"

/// A session counts the times that random operators have run, and each takes the count as half of its key. So numbers
/// differ from node to node, trip to trip and run to run, yet every new session repeats them on every device.
namespace isorun::import::onnx {

/// Advances the count. The other half of the key is `seed`.
ops::RandomKey next_key(tensor::Builder& b, uint32_t seed);

/// Gives `program` the variable that holds the count, if any of its functions needs it.
void declare_random_state(tensor::Program& program);

}  // namespace isorun::import::onnx
