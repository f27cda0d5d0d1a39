#pragma once

#include "compiler/schedule/gpu/weight_runs.h"

namespace isorun::compiler::schedule {

/// Up to this many rows, a product of `inputs` with weights does best to stream those.
int most_streamed_rows(DType inputs, const Target& target);

/// Adds launches that stream `weights`, the second operand of `group`, and run where `applies`, a host value, holds.
/// The first operand is read as `inputs`.
void add_matrix_vector(const Contraction& group, const ContractAxes& axes, const WeightRuns& weights, DType inputs,
                       const Expr& applies, const Target& target, Plan& plan);

}  // namespace isorun::compiler::schedule
