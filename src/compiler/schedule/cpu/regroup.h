#pragma once

#include "compiler/schedule/plan.h"

/// Rewrites of a Rows group that suit it to a CPU's vectors.
namespace isorun::compiler::schedule {

/// Where a map's last axis is too short to fill a vector, makes one of it and the axis before. Gives its extent, of
/// which the lanes should then be a multiple; or 1, with the group as it was.
int absorb_short_axis(Rows& group, const Target& target);

/// Takes apart each axis of a map that it divides by an open size, as Tile does, so that no lane has to divide.
void split_at_open_periods(Rows& group, Plan& plan);

/// Unroll and jam: makes each point do the work of `copies` neighbours along the second last axis, so that their folds
/// do not wait for each other.
void jam_neighbours(Rows& group, int copies, Plan& plan);

/// A test that is the same at all points of a map, and spares most of its work where it holds. Undefined if none is.
Expr find_shortcut(const Rows& group);

}  // namespace isorun::compiler::schedule
