// Rows groups without workgroups: tasks of consecutive points, vectorised across points or along rows.
#include <algorithm>

#include "expr/affine.h"
#include "schedule/generators.h"
#include "schedule/stages.h"
#include "schedule/vector_loop.h"

namespace isorun::schedule {
namespace {

/// Scalar operations in one task: enough to hide its start, few enough to share small tensors between threads.
constexpr int64_t kTaskWork = 1 << 17;

int64_t work_per_point(const Group& group) {
  const int64_t steps = std::clamp<int64_t>(estimate(product(extents_of(inner_axes(group)))), 1, kTaskWork);
  return steps * std::max(passes::weight_of(exprs_of(group)), 1);
}

/// Several registers a trip hide latency, at the price of compile time.
int registers_for(const Group& group) {
  constexpr int kLightBody = 24;
  return passes::weight_of(exprs_of(group)) <= kLightBody || !inner_axes(group).empty() ? 4 : 2;
}

/// Writes a kernel that shares the points of `shape` among tasks, `per_task` each.
void for_each_unit(Plan& plan, const Target& target, const std::string& name, const Exprs& shape, int64_t per_task,
                   FunctionRef<void(Writer&, const Exprs&)> body) {
  const Expr units = product(shape);
  Writer writer(plan, target, name, ceil_div(units, per_task));
  const Expr first = writer.group_id() * per_task;
  writer.loop(per_task == 1 ? Expr(1) : min(units - first, per_task), [&](const Expr& i) {
    Exprs position = delinearize(writer.compute_index(first + i, units), shape);
    for (size_t d = 0; d < shape.size(); ++d) position[d] = writer.compute_index(position[d], shape[d]);
    body(writer, position);
  });
  writer.finish();
}

/// Whether neighbouring points read windows that overlap, and so wide that they would push each other out of L1.
bool has_wide_windows(const Group& group, const Target& target) {
  constexpr int64_t kLargestWindow = 128;
  const int64_t steps = estimate(product(extents_of(inner_axes(group))));
  return group.axes.size() > 2 && steps > 1 && steps <= kLargestWindow &&
         steps * estimate(group.axes.back().extent()) * 4 > target.l1_bytes / 4;
}

/// Each lane is a point of its own, and steps through the inner axes.
void across_points(Group& group, const Target& target, Plan& plan) {
  const bool sweeps = has_wide_windows(group, target);
  if (!group.axes.empty()) pack_constants_along(group, group.axes.back(), plan);
  Exprs outer = group.axes;
  const auto take_axis = [&](bool wanted) {
    Expr taken = wanted ? outer.back() : Expr(0);
    if (wanted) outer.pop_back();
    return taken;
  };
  const Expr last = take_axis(!outer.empty());
  // Each vector of a wide window goes along this axis before the next vector starts.
  const Expr swept = take_axis(sweeps);
  const Expr length = extents_of({&last, 1})[0];
  const Expr sweep = extents_of({&swept, 1})[0];
  const int lanes = choose_lanes(length, target, registers_for(group));

  // A long last axis is cut into pieces; short ones are taken several to a task.
  const int64_t points =
      std::max<int64_t>(kTaskWork / work_per_point(group) / std::max<int64_t>(estimate(sweep), 1), 1);
  const bool cut = estimate(length) > 2 * points || (outer.empty() && !length.is_constant());
  const int64_t piece = divide_up(points, lanes) * lanes;
  Exprs shape = extents_of(outer);
  shape.push_back(cut ? ceil_div(length, piece) : Expr(1));
  const int64_t per_task = cut ? 1 : divide_up(points, std::max<int64_t>(estimate(length), 1));

  const std::string name = inner_axes(group).empty() ? "map" : "window";
  for_each_unit(plan, target, name, shape, per_task, [&](Writer& writer, const Exprs& unit) {
    const Expr start = unit.back() * piece;
    vector_loop(writer, cut ? min(length - start, piece) : length, lanes, [&](const VectorTrip& trip) {
      writer.loop(sweep, [&](const Expr& i) {
        ExprMap at = with(with({}, outer, unit), {swept, last}, {i, start + trip.position});
        for (const Stage& stage : group.stages) {
          const auto step = [&](const ExprMap& place, const Exprs& folded) {
            return run_step(writer, instantiate(stage, place, trip.valid), folded);
          };
          const Exprs results = run_in_order(writer, stage.inner, at, stage.init, trip.lanes, step);
          at = with(std::move(at), stage.results, results);
        }
      });
    });
  });
}

/// Folds one stage with the lanes along its last inner axis, and gives its results.
Exprs fold_along(Writer& writer, const Stage& stage, const ExprMap& at, int lanes) {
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
  return combine_lanes(writer, stage, run_in_order(writer, outer, at, writer.wrap(start), lanes, row));
}

/// One point at a time, with the lanes along its row.
void along_rows(Group& group, const Target& target, Plan& plan) {
  const Expr last = inner_axes(group).back();
  pack_constants_along(group, last, plan);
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

void rows_cpu(Group group, const Target& target, Plan& plan) {
  (runs_along_rows(group) ? along_rows : across_points)(group, target, plan);
}

}  // namespace isorun::schedule
