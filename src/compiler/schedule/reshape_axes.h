#pragma once

#include "compiler/schedule/plan.h"

namespace isorun::compiler::schedule {

/// Splits the axes of a group that its addresses divide, then merges neighbours that only ever act as
/// one, so that addresses are affine and loops long.
void reshape_axes(Rows& group);
void reshape_axes(Contraction& group);

}  // namespace isorun::compiler::schedule
