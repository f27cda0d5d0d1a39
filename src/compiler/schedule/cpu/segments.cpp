#include "compiler/schedule/cpu/segments.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::schedule {
namespace {

/// A test that is `holds_after` from `place` on, and the opposite before it.
struct Change {
  Expr test;
  Expr place;
  bool holds_after = false;
};

std::vector<Change> find_changes(const Rows& group, const Expr& axis) {
  std::vector<Change> changes;
  for (const Expr& test : collect(exprs_of(group), ExprKind::Scalar)) {
    if (!test.is(ScalarOp::Le) || operand_type(test) != DType::Index || !depends_on(test, axis)) continue;
    const auto margin = split_affine(test.operand(1) - test.operand(0), axis);
    if (!margin || !margin->base.is_host_value()) continue;
    if (margin->stride.as_int() == 1) changes.push_back({test, -margin->base, true});
    if (margin->stride.as_int() == -1) changes.push_back({test, margin->base + 1, false});
  }
  return changes;
}

}  // namespace

std::optional<Segment> find_interior(const Rows& group, const Expr& axis) {
  const Exprs taps = inner_axes(group);
  Segment interior{0, extents_of({&axis, 1})[0]};
  ExprMap known;
  for (const Expr& test : collect(exprs_of(group), ExprKind::Scalar)) {
    if (!test.is(ScalarOp::Le) || operand_type(test) != DType::Index || !depends_on(test, axis) ||
        !depends_on_any(test, taps))
      continue;
    std::optional<Affine> least = split_affine(test.operand(1) - test.operand(0), axis);
    for (const Expr& tap : taps) {
      const auto along = least ? split_affine(least->base, tap) : std::nullopt;
      if (along && along->stride.is_constant()) least->base = along->base + min(along->stride * (tap.extent() - 1), 0);
    }
    const int64_t stride = least && least->base.is_host_value() ? least->stride.as_int().value_or(0) : 0;
    if (stride == 0) continue;
    if (stride > 0) interior.start = max(interior.start, ceil_div(-least->base, stride));
    if (stride < 0) interior.end = min(interior.end, floor_div(least->base, -stride) + 1);
    known[test] = boolean(true);
  }
  if (known.empty()) return std::nullopt;
  Rows inside = group;
  change_exprs(inside, [&](const Expr& e) { return substitute(e, known); });
  interior.stages = std::move(inside.stages);
  return interior;
}

std::vector<Segment> split_at_tests(const Rows& group, const Expr& axis) {
  // Bounds the code, as each segment has its own.
  constexpr int kMostOperations = 600;
  const std::vector<Segment> whole = {{0, extents_of({&axis, 1})[0], group.stages}};
  const std::vector<Change> changes = find_changes(group, axis);
  Exprs cuts;
  for (const Change& change : changes) {
    if (std::ranges::count(cuts, change.place) == 0) cuts.push_back(change.place);
  }
  std::ranges::stable_sort(cuts, {}, estimate);
  const auto may_fall = [](const Expr& a, const Expr& b) { return !le(a, b).is_true(); };
  if (cuts.empty() || std::ranges::adjacent_find(cuts, may_fall) != cuts.end()) return whole;

  std::vector<Segment> segments;
  int operations = 0;
  for (auto next = cuts.begin(); segments.size() <= cuts.size(); next += next != cuts.end() ? 1 : 0) {
    ExprMap known;
    for (const Change& change : changes) {
      known[change.test] = boolean(change.holds_after == (std::ranges::find(cuts, change.place) < next));
    }
    Rows part = group;
    change_exprs(part, [&](const Expr& e) { return substitute(e, known); });
    operations += operation_count(exprs_of(part));
    segments.push_back({segments.empty() ? Expr(0) : segments.back().end,
                        next == cuts.end() ? axis.extent() : clamp(*next, 0, axis.extent()), std::move(part.stages)});
  }
  return operations <= kMostOperations ? segments : whole;
}

}  // namespace isorun::compiler::schedule
