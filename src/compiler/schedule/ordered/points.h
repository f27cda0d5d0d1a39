#pragma once

#include "compiler/schedule/writer.h"

/// What the generators for Scan, Sort, Scatter and Serial groups have in common.
namespace isorun::compiler::schedule {

/// One point of a group's axes, or on a CPU a vector of neighbouring points.
struct Point {
  ExprMap at;
  int lanes = 1;
  /// Which lanes are points.
  Expr valid = boolean(true);
};

/// Adds a launch in which one thread runs `body` for each point of `group.axes`. The group's inner axes and stores say
/// only how much work a point is, and whether points can be lanes.
void for_each_point(const Serial& group, const Target& target, Plan& plan, const std::string& name,
                    FunctionRef<void(Writer&, const Point&)> body);

/// How many trips of its own loops a thread may make in one launch. Longer loops are cut into rounds.
int64_t trips_per_launch(const Target& target);

/// The threads of a group that works on rows: a power of two, and 1 without workgroups.
int row_threads(const Target& target);

/// The threads that share a row of `length` elements, at `share` elements each: a power of two up to `threads`.
int team_size(const Expr& length, int share, int threads);

/// How often `width` must double to reach `length`, which is at most `longest`.
Expr count_doublings(int64_t width, const Expr& length, int64_t longest);

/// A thread's part in a launch where each of `units` has a team of `team` neighbouring threads.
struct Team {
  Team(Writer& writer, const Expr& units, int team);

  /// Teams past the last unit get that one again, and are not `active`. They must still reach every barrier.
  Expr unit;
  Expr active;
  /// The team's place in its group, and the thread's in its team.
  Expr slot;
  Expr member;
};

Exprs select_tuple(const Expr& condition, const Exprs& then, const Exprs& otherwise);

/// Tuples in memory, one array for each of their elements.
class Tuples {
 public:
  /// In temporaries of the plan.
  Tuples(Plan& plan, const Exprs& like, const Expr& count);
  /// In Shared memory.
  Tuples(Writer& writer, const Exprs& like, int64_t count);

  Exprs load(const Writer& writer, const Expr& address, const Expr& predicate = boolean(true)) const;
  void store(Writer& writer, const Expr& address, const Exprs& tuple, const Expr& condition = boolean(true)) const;

 private:
  std::vector<int> buffers_;
};

}  // namespace isorun::compiler::schedule
