#pragma once

#include "compiler/schedule/plan.h"

/// Products with blocked weights in reproducible code. The weights stay narrow, and each is expanded to exactly the
/// value that the model gives it before it enters its chain.
namespace isorun::compiler::schedule {

bool has_blocked_weights(const Contraction& group);

/// Adds the launches for a group that has them.
void chain_blocked_weights(Contraction group, const Target& target, Plan& plan);

}  // namespace isorun::compiler::schedule
