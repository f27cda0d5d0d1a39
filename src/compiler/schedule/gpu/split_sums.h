#pragma once

#include "compiler/schedule/plan.h"

namespace isorun::compiler::schedule {

/// Split-K. `multiply` adds a launch that sums one part of K for each value of the Axis `split`, with the epilogue that
/// it is given. Unless there is just one part, a second launch adds them up and runs the group's epilogue. The parts
/// take no memory unless `applies`, a host value, holds.
void with_splits(const Contraction& group, const Expr& split, const Expr& applies, const Target& target, Plan& plan,
                 FunctionRef<void(const Stores&)> multiply);

}  // namespace isorun::compiler::schedule
