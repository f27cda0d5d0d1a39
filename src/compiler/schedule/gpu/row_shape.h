#pragma once

#include "compiler/schedule/stages.h"

namespace isorun::compiler::schedule {

/// Several points for each thread, along one of a group's axes. They share what they both read or compute.
struct PointBlock {
  size_t axis = 0;
  int count = 1;
  /// The distance between a thread's points. If it is more than 1, the axis is the last.
  int spacing = 1;
  /// So many neighbouring threads take neighbouring blocks along the axis, as in a transposition.
  int neighbours = 1;
};

/// How a Rows group is cut among groups and threads.
struct RowShape {
  int threads = 1;
  /// The threads that share a point's inner axes. A power of two.
  int team = 1;
  /// Whether a team's threads are neighbours, with the lanes along the row. Otherwise neighbours, and lanes, are
  /// different points.
  bool along = false;
  int lanes = 1;
  PointBlock block;
  /// Whether each row is shared among many groups, over several launches. Nothing else here counts then.
  bool is_split = false;
  /// Whether it gains more by a large first-level cache than by starting early, which leaves it a small one.
  bool needs_cache = false;

  /// Differs between any two shapes.
  std::string name() const;
  int teams() const { return threads / team; }
  /// The distance between the threads of a team.
  int spacing() const { return along ? 1 : teams(); }
};

/// The sizes that a group is planned for.
struct RowSizes {
  int64_t points = 1;
  int64_t steps = 1;

  int64_t elements() const { return points * steps; }
};

/// A dynamic number of points, or else of steps, counts as `scale` times its typical value.
RowSizes row_sizes(const Rows& group, int64_t scale);

/// From so many elements on, a kernel is bound by the speed of memory, and no longer by the time that one thread takes.
int64_t large_work(const Target& target);

/// The Load of the largest input that `stage` reads at each step; undefined if there is none.
Expr main_load(const Buffers& buffers, const Stage& stage);

/// The best shape for one launch.
RowShape choose_row_shape(const Rows& group, const RowSizes& sizes, const Target& target);

bool can_split(const RowSizes& sizes, const Target& target);
/// Whether the rows are too few and too long for one launch.
bool pays_to_split(const Rows& group, const RowSizes& sizes, const Target& target);

/// Other shapes that may be better than `chosen`, which is for one launch.
std::vector<RowShape> other_row_shapes(const Rows& group, const RowShape& chosen, const Target& target);

/// A group with one point for each block of `shape`.
Rows in_blocks(const Rows& group, const RowShape& shape, FreshNames& names);

}  // namespace isorun::compiler::schedule
