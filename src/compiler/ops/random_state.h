#pragma once

#include "compiler/ops/random.h"

namespace isorun::compiler::ops {

/// The two variables of a model that draws random numbers: the count of its draws, and the session's seed.
std::vector<tensor::Variable> random_variables();

/// Advances the count, which is variable number `first`. With no `seed`, the key takes the session's.
RandomKey next_random_key(Builder& b, int first, std::optional<uint32_t> seed);

}  // namespace isorun::compiler::ops
