#pragma once

#include "compiler/schedule/plan.h"

/// The two ways in which a CPU's vectors go through a Rows group, and what they have in common.
namespace isorun::compiler::schedule {

/// Each lane is a point of its own, and steps through the inner axes. The kernel does nothing unless `guard` holds.
void across_points(Rows group, const Target& target, Plan& plan, const Expr& guard = boolean(true),
                   bool may_transpose = true);

/// The lanes go along the last inner axis.
void along_rows(Rows group, const Target& target, Plan& plan);

int64_t points_per_task(const Rows& group, const Target& target);

/// The registers that a trip should fill. Several hide latency, at the price of compile time.
int registers_for(const Rows& group);

}  // namespace isorun::compiler::schedule
