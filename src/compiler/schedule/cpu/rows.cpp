// Fused elementwise loops and reductions on CPUs: tasks of consecutive points, vectorised across points or along rows.
#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/segments.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/reproducible/strands.h"
#include "compiler/schedule/stages.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

/// Scalar operations in one task: enough to hide its start, few enough to share small tensors between threads.
constexpr int64_t kTaskWork = 1 << 17;

/// Of 32 bits, in a cache line.
constexpr int64_t kLineElements = 16;

int64_t work_per_point(const Rows& group) {
  const int64_t steps = std::clamp<int64_t>(estimate(product(extents_of(inner_axes(group)))), 1, kTaskWork);
  return steps * std::max(operation_count(exprs_of(group)), 1);
}

/// Several registers a trip hide latency, at the price of compile time.
int registers_for(const Rows& group) {
  constexpr int kLightBody = 24;
  return operation_count(exprs_of(group)) <= kLightBody || !inner_axes(group).empty() ? 4 : 2;
}

/// Writes a kernel that shares the points of `shape` among tasks, `per_task` each.
void for_each_unit(Plan& plan, const Target& target, const std::string& name, const Exprs& shape, int64_t per_task,
                   FunctionRef<void(Writer&, const Exprs&)> body) {
  const Expr units = product(shape);
  Writer writer(plan, target, name, ceil_div(units, per_task));
  const Expr first = writer.group_id() * per_task;
  writer.loop(per_task == 1 ? Expr(1) : min(units - first, per_task),
              [&](const Expr& i) { body(writer, writer.compute_position(first + i, shape)); });
  writer.finish();
}

/// Whether neighbouring points read windows that overlap, and so wide that they would push each other out of L1.
bool has_wide_windows(const Rows& group, const Target& target) {
  constexpr int64_t kLargestWindow = 128;
  const int64_t steps = estimate(product(extents_of(inner_axes(group))));
  return group.axes.size() > 2 && steps > 1 && steps <= kLargestWindow &&
         steps * estimate(group.axes.back().extent()) * 4 > target.l1_bytes / 4;
}

/// The outer axis along which a map's input is contiguous, if each lane reads a cache line of its own.
Expr transposed_axis(const Rows& group, const Target& target) {
  if (group.axes.size() < 2 || !inner_axes(group).empty()) return 0;
  for (const Expr& load : collect(exprs_of(group), ExprKind::Load)) {
    const Expr& address = load.position()[0];
    const Buffer& buffer = group.buffers[load.id()];
    if (buffer.constant || estimate(buffer.elements) * byte_size(buffer.type) <= target.l1_bytes ||
        typical_stride(address, group.axes.back()) < kLineElements)
      continue;
    const auto found =
        std::ranges::find_if(group.axes, [&](const Expr& axis) { return typical_stride(address, axis) == 1; });
    if (found != group.axes.end()) return *found;
  }
  return 0;
}

void run_point(Writer& writer, const std::vector<Stage>& stages, ExprMap at, const VectorTrip& trip) {
  for (const Stage& stage : stages) {
    const auto step = [&](const ExprMap& place, const Exprs& folded) {
      return run_step(writer, instantiate(stage, place, trip.valid), folded);
    };
    const Exprs results = needs_strands(stage, writer.target())
                              ? fold_strands_in_turn(writer, stage, at, trip.lanes, trip.valid)
                              : run_in_order(writer, stage.inner, at, stage.init, trip.lanes, step);
    at = with(std::move(at), stage.results, results);
  }
}

/// Each lane is a point of its own, and steps through the inner axes.
void across_points(Rows& group, const Target& target, Plan& plan) {
  // Each vector goes along this axis before the next vector starts, to use the lines that it has brought in.
  const bool sweeps_windows = has_wide_windows(group, target);
  const Expr swept = sweeps_windows ? group.axes.end()[-2] : transposed_axis(group, target);
  const Expr last = group.axes.empty() ? Expr(0) : group.axes.back();
  if (!group.axes.empty()) pack_constants_along(group, last, plan);
  Exprs outer = group.axes;
  std::erase_if(outer, [&](const Expr& axis) { return axis == last || axis == swept; });
  const Expr length = extents_of({&last, 1})[0];
  const Expr breadth = extents_of({&swept, 1})[0];
  const bool transposes = !sweeps_windows && !swept.is_constant();
  const Expr sweep = transposes ? kLineElements : breadth;
  const int registers = transposes ? 1 : registers_for(group);
  const int lanes = choose_lanes(length, target, registers);
  const std::vector<Segment> segments = split_at_tests(group, last);

  // A long last axis is cut into pieces; short ones are taken several to a task.
  const int64_t points = std::max<int64_t>(kTaskWork / work_per_point(group) / typical_size(sweep), 1);
  const bool cut = estimate(length) > 2 * points || (outer.empty() && !length.is_constant());
  const int64_t piece = divide_up(points, lanes) * lanes;
  Exprs shape = extents_of(outer);
  shape.push_back(transposes ? ceil_div(breadth, kLineElements) : Expr(1));
  shape.push_back(cut ? ceil_div(length, piece) : Expr(1));
  const int64_t per_task = cut ? 1 : divide_up(points, typical_size(length));

  const std::string name = inner_axes(group).empty() ? "map" : "window";
  for_each_unit(plan, target, name, shape, per_task, [&](Writer& writer, const Exprs& unit) {
    const Expr first = unit.end()[-2] * kLineElements;
    for (const Segment& segment : segments) {
      const Expr start = cut ? max(unit.back() * piece, segment.start) : segment.start;
      const Expr end = cut ? min(unit.back() * piece + piece, segment.end) : segment.end;
      const Expr count = cut && segments.size() == 1 ? part_of(length, start, piece) : max(end - start, 0);
      const int fitting = segments.size() == 1 ? lanes : choose_lanes(segment.end - segment.start, target, registers);
      vector_loop(writer, count, fitting, [&](const VectorTrip& trip) {
        writer.loop(transposes ? part_of(breadth, first, kLineElements) : breadth, [&](const Expr& i) {
          run_point(writer, segment.stages,
                    with(with({}, outer, unit), {swept, last}, {first + i, start + trip.position}), trip);
        });
      });
    }
  });
}

/// Folds one stage with the lanes along its last inner axis, and gives its results.
Exprs fold_along(Writer& writer, const Stage& stage, const ExprMap& at, int lanes) {
  if (needs_strands(stage, writer.target())) return fold_strands_in_lanes(writer, stage, at);
  const Expr& last = stage.inner.back();
  const Expr whole = floor_div(last.extent(), lanes);
  const Expr rest = last.extent() - whole * lanes;
  const Expr lane = lane_axis(lanes);
  const auto row = [&](const ExprMap& place, const Exprs& folded) {
    const auto step = [&](const Expr& vector, const Expr& valid, const Exprs& carried) {
      return run_step(writer, instantiate(stage, with(place, {last}, {vector * lanes + lane}), valid), carried);
    };
    const Exprs head = writer.fold(
        whole, folded, lanes, [&](const Expr& i, const Exprs& carried) { return step(i, boolean(true), carried); });
    return writer.fold(min(floor_mod(last.extent(), lanes), 1), head, lanes,
                       [&](const Expr&, const Exprs& carried) { return step(whole, lt(lane, rest), carried); });
  };
  const Exprs outer(stage.inner.begin(), stage.inner.end() - 1);
  // Values that do not vary along the row must still be counted once for each lane.
  kernel::Values start = writer.values(stage.init);
  for (kernel::Value& value : start) value = writer.ir().splat(value, lanes);
  return combine_lanes(writer, stage.combine, run_in_order(writer, outer, at, writer.wrap(start), lanes, row));
}

/// Where a fold computes a function that the last stage needs again, as softmax does, it keeps the values in the row
/// that the last stage will overwrite.
void keep_functions(Rows& group, const Plan& plan) {
  Stage& last = group.stages.back();
  if (last.inner.empty() || last.stores.empty() || !last.stores[0].condition.is_true()) return;
  const Store row = last.stores[0];
  const Exprs wanted = collect(row.value, ExprKind::Math);
  for (auto fold = group.stages.rbegin() + 1; fold != group.stages.rend(); ++fold) {
    const Exprs computed = collect(fold->values, ExprKind::Math);
    const auto shared = std::ranges::find_first_of(computed, wanted);
    if (shared == computed.end() || shared->type() != row.value.type() || !depends_on(*shared, last.inner.back()))
      continue;
    const ExprMap kept{{*shared, plan.load(row.buffer, row.address)}};
    for (Expr& value : fold->values) value = substitute(value, kept);
    for (Store& store : last.stores) store.value = substitute(store.value, kept);
    fold->stores.push_back({row.buffer, row.address, *shared});
    return;
  }
}

/// One point at a time, with the lanes along its row.
void along_rows(Rows& group, const Target& target, Plan& plan) {
  const Expr last = inner_axes(group).back();
  pack_constants_along(group, last, plan);
  keep_functions(group, plan);
  const int lanes = choose_lanes(last.extent(), target, registers_for(group));
  const int64_t per_task = divide_up(kTaskWork, work_per_point(group));
  for_each_unit(plan, target, "rows", extents_of(group.axes), per_task, [&](Writer& writer, const Exprs& point) {
    ExprMap at = with({}, group.axes, point);
    for (const Stage& stage : group.stages) {
      const Exprs results = stage.inner.empty() ? run_step(writer, instantiate(stage, at), stage.init)
                                                : fold_along(writer, stage, at, lanes);
      at = with(std::move(at), stage.results, results);
    }
  });
}

}  // namespace

void rows_cpu(Rows group, const Target& target, Plan& plan) {
  if (runs_along_rows(group)) {
    along_rows(group, target, plan);
  } else if (needs_strands(group, target) || !sliding_cpu(group, target, plan)) {
    across_points(group, target, plan);
  }
}

}  // namespace isorun::compiler::schedule
