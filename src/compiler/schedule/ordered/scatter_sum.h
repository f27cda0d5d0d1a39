#pragma once

#include "compiler/schedule/plan.h"

namespace isorun::compiler::schedule {

/// A host value: whether a Scatter group adds f32 updates, and so many that sorting them would be slow.
Expr suits_fixed_point_sum(const Scatter& group);

/// Adds launches that sum the updates of such a group in any order, yet to the same bits.
void sum_in_fixed_point(const Scatter& group, const Target& target, Plan& plan);

}  // namespace isorun::compiler::schedule
