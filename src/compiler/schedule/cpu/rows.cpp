// Fused elementwise loops and reductions on CPUs: tasks of consecutive points, vectorised across points or along rows.
#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/regroup.h"
#include "compiler/schedule/cpu/segments.h"
#include "compiler/schedule/cpu/transposed_tiles.h"
#include "compiler/schedule/cpu/units.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/stages.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

/// Scalar operations in one task: enough to hide its start, few enough to share small tensors between threads.
constexpr int64_t kTaskWork = 1 << 17;

int64_t work_per_point(const Rows& group) {
  const int64_t steps = std::clamp<int64_t>(estimate(product(extents_of(inner_axes(group)))), 1, kTaskWork);
  return steps * std::max(operation_count(exprs_of(group)), 1);
}

/// Several registers a trip hide latency, at the price of compile time.
int registers_for(const Rows& group) {
  constexpr int kLightBody = 24;
  return operation_count(exprs_of(group)) <= kLightBody || !inner_axes(group).empty() ? 4 : 2;
}

/// Whether neighbouring points read windows that overlap, and so wide that they would push each other out of L1.
bool has_wide_windows(const Rows& group, const Target& target) {
  constexpr int64_t kLargestWindow = 128;
  const int64_t steps = estimate(product(extents_of(inner_axes(group))));
  return group.axes.size() > 2 && steps > 1 && steps <= kLargestWindow &&
         steps * estimate(group.axes.back().extent()) * 4 > target.l1_bytes / 4;
}

/// How many points along the second last axis should fold at once, given the registers that each fills.
int points_to_jam(const Rows& group, int registers) {
  constexpr int64_t kLeastSteps = 10;
  constexpr int kChains = 8;
  constexpr int kMostOperations = 40;
  const Expr steps = product(extents_of(inner_axes(group)));
  if (group.axes.size() < 2 || typical_size(steps) < kLeastSteps || operation_count(exprs_of(group)) > kMostOperations)
    return 1;
  const int64_t most = std::min(kChains / registers, 4);
  const int64_t extent = typical_size(group.axes.end()[-2].extent());
  return static_cast<int>(divide_up(extent, divide_up(extent, std::max<int64_t>(most, 1))));
}

void run_point(Writer& writer, const std::vector<Stage>& stages, ExprMap at, const VectorTrip& trip) {
  for (const Stage& stage : stages) {
    const auto step = [&](const ExprMap& place, const Exprs& folded) {
      return run_step(writer, instantiate(stage, place, trip.valid), folded);
    };
    const Exprs results = run_in_order(writer, stage.inner, at, stage.init, trip.lanes, step);
    at = with(std::move(at), stage.results, results);
  }
}

/// Lanes that cover whole periods of an axis that has absorbed a short one.
int lanes_for_period(int period, const Target& target) {
  return natural_lanes(target) * (period % 2 == 0 && period > 2 ? period / 2 : period);
}

/// Each lane is a point of its own, and steps through the inner axes.
void across_points(Rows& group, const Target& target, Plan& plan, const Expr& guard) {
  const int period = absorb_short_axis(group, target);
  const Expr last = group.axes.empty() ? Expr(0) : group.axes.back();
  if (!group.axes.empty() && period == 1) pack_constants_along(group, last, plan);
  const Expr length = extents_of({&last, 1})[0];
  const Expr across = period == 1 ? transposed_axis(group, target) : 0;
  const bool transposes = !across.is_constant();
  const int registers = registers_for(group);
  const auto lanes_for = [&](const Expr& extent) {
    return transposes   ? kTileSide
           : period > 1 ? lanes_for_period(period, target)
                        : choose_lanes(extent, target, registers);
  };
  const int lanes = lanes_for(length);
  const bool sweeps_windows = has_wide_windows(group, target);
  const size_t rank = group.axes.size();
  if (const int copies = points_to_jam(group, static_cast<int>(divide_up(lanes, natural_lanes(target)))); copies > 1)
    jam_neighbours(group, copies, plan);

  // Each vector goes along this axis before the next vector starts, to use the lines that it has brought in.
  const Expr swept = sweeps_windows && group.axes.size() == rank ? group.axes.end()[-2] : across;
  Exprs outer = group.axes;
  std::erase_if(outer, [&](const Expr& axis) { return axis == last || axis == swept; });
  const Expr breadth = extents_of({&swept, 1})[0];
  const Expr sweep = transposes ? kTileSide : breadth;
  const std::vector<Segment> segments =
      period == 1 ? split_at_tests(group, last) : std::vector<Segment>{{0, length, group.stages}};

  // A long last axis is cut into pieces; short ones are taken several to a task.
  const int64_t points = std::max<int64_t>(kTaskWork / work_per_point(group) / typical_size(sweep), 1);
  const bool cut = estimate(length) > 2 * points || (outer.empty() && !transposes && !length.is_constant());
  const int64_t piece = divide_up(points, lanes) * lanes;
  Exprs shape = extents_of(outer);
  shape.push_back(transposes ? ceil_div(breadth, kTileSide) : Expr(1));
  shape.push_back(cut ? ceil_div(length, piece) : Expr(1));
  const Units units{inner_axes(group).empty() ? "map" : "window", shape,
                    cut ? 1 : divide_up(points, typical_size(length)), guard};

  for_each_unit(plan, target, units, [&](Writer& writer, const Exprs& unit) {
    const Expr first = unit.end()[-2] * kTileSide;
    const ExprMap at = with({}, outer, unit);
    for (const Segment& segment : segments) {
      const Expr start = cut ? max(unit.back() * piece, segment.start) : segment.start;
      const Expr end = cut ? min(unit.back() * piece + piece, segment.end) : segment.end;
      const Expr count = cut && segments.size() == 1 ? part_of(length, start, piece) : max(end - start, 0);
      vector_loop(writer, count, lanes_for(segment.end - segment.start), [&](const VectorTrip& trip) {
        const Expr place = start + trip.position;
        const TransposedTile tile{across, first, last, place - lane_axis(trip.lanes), start + count};
        const std::vector<Stage> stages =
            transposes ? read_transposed(writer, segment.stages, at, tile) : segment.stages;
        writer.loop(transposes ? part_of(breadth, first, kTileSide) : breadth, [&](const Expr& i) {
          run_point(writer, stages, with(at, {swept, last}, {first + i, place}), trip);
        });
      });
    }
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
  across_points(group, target, plan, none);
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
  for_each_unit(plan, target, {"rows", extents_of(group.axes), per_task}, [&](Writer& writer, const Exprs& point) {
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
  } else if (!sliding_cpu(group, target, plan)) {
    across_points_by_cases(std::move(group), target, plan);
  }
}

}  // namespace isorun::compiler::schedule
