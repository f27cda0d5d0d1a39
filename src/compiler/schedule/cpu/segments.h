#pragma once

#include "compiler/schedule/plan.h"

namespace isorun::compiler::schedule {

/// A stretch of an axis, and the group as it is there.
struct Segment {
  /// Host values.
  Expr start;
  Expr end;
  std::vector<Stage> stages;
};

/// Cuts an axis wherever a test of it changes, as at the joins of a concatenation and the edges of padding, so that no
/// lane needs a mask. Gives the whole axis if the cuts are too many, or their order is unknown.
std::vector<Segment> split_at_tests(const Rows& group, const Expr& axis);

/// The stretch of an axis whose windows lie wholly inside their input, so that `stages` need no tests along it.
/// Nothing if the group has no such tests.
std::optional<Segment> find_interior(const Rows& group, const Expr& axis);

}  // namespace isorun::compiler::schedule
