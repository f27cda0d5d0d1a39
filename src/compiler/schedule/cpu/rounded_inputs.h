#pragma once

#include "compiler/schedule/packed_weights.h"

/// Products with blocked weights whose inputs are rounded to 8 bits, a block at a time, for integer dot products.
namespace isorun::compiler::schedule {

/// The lanes of those dot products; 0 if the target or the weights allow none.
int rounded_product_lanes(const WeightMatrix& matrix, const Target& target);

/// Adds a launch that rounds the inputs, and one that multiplies.
void multiply_rounded_inputs(const Contraction& group, const PackedWeights& weights, const Target& target, Plan& plan);

}  // namespace isorun::compiler::schedule
