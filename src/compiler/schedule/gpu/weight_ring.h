#pragma once

#include "compiler/schedule/gpu/weight_runs.h"

/// GEMV of a single row, with the weights on their way through a ring in shared memory.
namespace isorun::compiler::schedule {

bool suits_weight_ring(const ContractAxes& axes, const WeightRuns& weights, const Target& target);

/// Adds one launch. The target's matrix unit must take `inputs`.
void add_weight_ring(const Contraction& group, const ContractAxes& axes, const WeightRuns& weights, DType inputs,
                     const Expr& applies, const Target& target, Plan& plan);

}  // namespace isorun::compiler::schedule
