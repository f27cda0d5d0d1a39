// Fused elementwise loops and reductions on CPUs: which kernels a group gets, and when each of them runs.
#include "compiler/schedule/cpu/rows.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/regroup.h"
#include "compiler/schedule/cpu/sharing.h"
#include "compiler/schedule/cpu/shuffles.h"
#include "compiler/schedule/cpu/transposed_tiles.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/reproducible/strands.h"
#include "compiler/schedule/stages.h"

namespace isorun::compiler::schedule {
namespace {

/// Adds the launches of `then` for where `condition`, a host value, holds, and those of `otherwise` for elsewhere.
void add_either(Plan& plan, const Expr& condition, FunctionRef<void()> then, FunctionRef<void()> otherwise) {
  for (const auto& [applies, write] : {std::pair(condition, then), std::pair(!condition, otherwise)}) {
    const size_t first = plan.launches.size();
    if (!applies.is_false()) write();
    plan.idle_unless(first, applies);
  }
}

/// Where a side of a transposition turns out too short for a tile, the lanes go along the other.
void transpose_or_map(const Rows& group, const Target& target, Plan& plan, const Expr& guard) {
  const Expr across = transposed_axis(group, target);
  if (across.is_constant()) return across_points(group, target, plan, guard);
  Rows turned = group;
  std::swap(*std::ranges::find(turned.axes, across), turned.axes.back());
  const auto plainly = [&](const Rows& rows) { across_points(rows, target, plan, guard, false); };
  add_either(
      plan, lt(across.extent(), kLeastTileSide), [&] { plainly(group); },
      [&] {
        add_either(
            plan, lt(group.axes.back().extent(), kLeastTileSide), [&] { plainly(turned); },
            [&] { across_points(group, target, plan, guard); });
      });
}

/// A kernel for each shortcut that the group has, and one for when none applies.
void across_points_by_cases(Rows group, const Target& target, Plan& plan) {
  Expr none = boolean(true);
  for (Expr test = find_shortcut(group); test.defined(); test = find_shortcut(group)) {
    Rows shortened = group;
    change_exprs(shortened, [&](const Expr& e) { return substitute(e, {{test, boolean(true)}}); });
    across_points(shortened, target, plan, none & test);
    change_exprs(group, [&](const Expr& e) { return substitute(e, {{test, boolean(false)}}); });
    none = none & !test;
  }
  transpose_or_map(group, target, plan, none);
}

/// A host value: whether rows are so short that combining the lanes of each would cost more than reading several rows
/// with a stride. Where only the run knows, a single fold is not worth a second kernel.
Expr has_short_rows(const Rows& group, const Target& target) {
  constexpr int64_t kLongestForOneFold = 6;
  constexpr int64_t kLongestForSeveral = 12;
  size_t folds = 0;
  for (const Stage& stage : group.stages) folds += stage.values.size();
  const Expr length = inner_axes(group).back().extent();
  if (group.axes.empty() || !has_shuffles(target) || (folds < 2 && !length.is_constant())) return boolean(false);
  const Expr points = group.axes.back().extent();
  const Expr is_short = le(length, folds < 2 ? kLongestForOneFold : kLongestForSeveral);
  return points.is_constant() ? is_short & ge(points, length) : is_short;
}

}  // namespace

int64_t points_per_task(const Rows& group, const Target& target) {
  constexpr int64_t kMostSteps = 1 << 17;
  const int64_t steps = std::clamp<int64_t>(estimate(product(extents_of(inner_axes(group)))), 1, kMostSteps);
  return units_per_task(typical_size(product(extents_of(group.axes))),
                        steps * std::max(operation_count(exprs_of(group)), 1), target);
}

int registers_for(const Rows& group) {
  constexpr int kLightBody = 24;
  return operation_count(exprs_of(group)) <= kLightBody || !inner_axes(group).empty() ? 4 : 2;
}

void rows_cpu(Rows group, const Target& target, Plan& plan) {
  split_at_open_periods(group, plan);
  if (!runs_along_rows(group)) {
    if (needs_strands(group, target) || !sliding_cpu(group, target, plan))
      across_points_by_cases(std::move(group), target, plan);
    return;
  }
  add_either(
      plan, has_short_rows(group, target), [&] { across_points(group, target, plan); },
      [&] { along_rows(group, target, plan); });
}

}  // namespace isorun::compiler::schedule
