// Fused elementwise loops and reductions on CPUs: tasks of consecutive points, vectorised across points or along rows.
#include <algorithm>
#include <bit>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/block.h"
#include "compiler/schedule/cpu/regroup.h"
#include "compiler/schedule/cpu/segments.h"
#include "compiler/schedule/cpu/sharing.h"
#include "compiler/schedule/cpu/shuffles.h"
#include "compiler/schedule/cpu/transposed_tiles.h"
#include "compiler/schedule/cpu/units.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/reproducible/strands.h"
#include "compiler/schedule/stages.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

int64_t points_per_task(const Rows& group, const Target& target) {
  constexpr int64_t kMostSteps = 1 << 17;
  const int64_t steps = std::clamp<int64_t>(estimate(product(extents_of(inner_axes(group)))), 1, kMostSteps);
  return units_per_task(typical_size(product(extents_of(group.axes))),
                        steps * std::max(operation_count(exprs_of(group)), 1), target);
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

/// Down a column, the steps lie too far apart for the processor to fetch them ahead.
void prefetch_down_column(Writer& writer, const Stage& stage, const ExprMap& at, int lanes) {
  constexpr int kStepsAhead = 12;
  for (const Expr& load : stage.inner.size() == 1 ? collect(stage.values, ExprKind::Load) : Exprs{}) {
    const auto down = split_affine(load.position()[0], stage.inner[0]);
    const Expr address = substitute(load.position()[0], at);
    if (!down || !down->stride.is_host_value() || address.contains(ExprKind::Load) ||
        !depends_on(address, lane_axis(lanes)))
      continue;
    for (int64_t first = 0; first < lanes; first += kLineBytes / byte_size(load.type()))
      writer.prefetch(static_cast<int>(load.id()),
                      substitute(address, {{lane_axis(lanes), first}}) + down->stride * kStepsAhead);
  }
}

void run_point(Writer& writer, const std::vector<Stage>& stages, ExprMap at, const VectorTrip& trip, bool goes_down) {
  for (const Stage& stage : stages) {
    const auto step = [&](const ExprMap& place, const Exprs& folded) {
      if (goes_down) prefetch_down_column(writer, stage, place, trip.lanes);
      return run_step(writer, instantiate(stage, place, trip.valid), folded);
    };
    const Exprs results = needs_strands(stage, writer.target())
                              ? fold_strands_in_turn(writer, stage, at, trip.lanes, trip.valid)
                              : run_in_order(writer, stage.inner, at, stage.init, trip.lanes, step);
    at = with(std::move(at), stage.results, results);
  }
}

/// Does here and now, where `is_due`, the loads of the stages that depend on `outer` alone, which `at` places.
void hoist_loads(Writer& writer, std::vector<Stage>& stages, const Exprs& outer, const ExprMap& at,
                 const Expr& is_due) {
  Rows group{.stages = stages};
  // A load in a fold is only known to be valid if the fold has steps.
  if (!gt(product(extents_of(inner_axes(group))), 0).is_true()) return;
  const auto is_outer = [&](const Expr& axis) { return std::ranges::count(outer, axis) != 0; };
  ExprMap hoisted;
  visit(exprs_of(group), [&](const Expr& e) {
    if (e.kind() != ExprKind::Load) return e.contains(ExprKind::Load);
    if (e.contains(ExprKind::Variable) || !std::ranges::all_of(collect(e, ExprKind::Axis), is_outer)) return true;
    hoisted[e] = writer.compute({predicated(substitute(e, at), is_due)})[0];
    return false;
  });
  change_exprs(group, [&](const Expr& e) { return substitute(e, hoisted); });
  stages = std::move(group.stages);
}

/// Adds the launches of `then` for where `condition`, a host value, holds, and those of `otherwise` for elsewhere.
void add_either(Plan& plan, const Expr& condition, FunctionRef<void()> then, FunctionRef<void()> otherwise) {
  for (const auto& [applies, write] : {std::pair(condition, then), std::pair(!condition, otherwise)}) {
    const size_t first = plan.launches.size();
    if (!applies.is_false()) write();
    plan.idle_unless(first, applies);
  }
}

/// Whether each lane folds down a long column. Wide vectors then read long runs, which the processor fetches ahead.
bool folds_columns(const Rows& group) {
  constexpr int kLightBody = 12;
  const Exprs inner = inner_axes(group);
  if (inner.size() != 1 || group.stages[0].values.size() != 1 || operation_count(exprs_of(group)) > 2 * kLightBody ||
      typical_size(inner[0].extent(), kTileSide) < kTileSide) {
    return false;
  }
  return std::ranges::any_of(collect(group.stages[0].values, ExprKind::Load), [&](const Expr& load) {
    const Expr& address = load.position()[0];
    return typical_stride(address, group.axes.back()) == 1 &&
           typical_stride(address, inner[0]) >= estimate(group.axes.back().extent());
  });
}

/// Lanes that cover whole periods of an axis that has absorbed a short one.
int lanes_for_period(int period, const Target& target) {
  return natural_lanes(target) * (period % 2 == 0 && period > 2 ? period / 2 : period);
}

/// Each lane is a point of its own, and steps through the inner axes.
void across_points(Rows group, const Target& target, Plan& plan, const Expr& guard = boolean(true),
                   bool may_transpose = true) {
  const int period = absorb_short_axis(group, target);
  const Expr last = group.axes.empty() ? Expr(0) : group.axes.back();
  if (!group.axes.empty() && period == 1) pack_constants_along(group, last, plan);
  const Expr length = extents_of({&last, 1})[0];
  const Expr across = period == 1 && may_transpose ? transposed_axis(group, target) : 0;
  const bool transposes = !across.is_constant();
  const int registers = registers_for(group);
  const auto lanes_for = [&](const Expr& extent) {
    return transposes   ? kTileSide
           : period > 1 ? lanes_for_period(period, target)
                        : choose_lanes(extent, target, registers);
  };
  const int lanes = lanes_for(length);
  const int widest = natural_lanes(target) * target.vector_registers / 2;
  const bool starts_wide =
      !group.axes.empty() && has_shuffles(target) && length.interval().high >= widest && folds_columns(group);
  const bool sweeps_windows = !starts_wide && has_wide_windows(group, target);
  const size_t rank = group.axes.size();
  if (const int copies = points_to_jam(group, static_cast<int>(divide_up(lanes, natural_lanes(target))));
      copies > 1 && !starts_wide)
    jam_neighbours(group, copies, plan);

  // Each vector goes along this axis before the next vector starts, to use the lines that it has brought in.
  // A few lines of padded windows also share their masks.
  const bool has_edges = period == 1 && rank > 1 && find_interior(group, last).has_value();
  const Expr swept = (sweeps_windows || (has_edges && !length.is_constant())) && group.axes.size() == rank
                         ? group.axes.end()[-2]
                         : across;
  Exprs outer = group.axes;
  std::erase_if(outer, [&](const Expr& axis) { return axis == last || axis == swept; });
  const Expr breadth = extents_of({&swept, 1})[0];
  constexpr int64_t kFewLines = 6;
  const int64_t lines = transposes ? kTileSide : sweeps_windows || swept.is_constant() ? 0 : kFewLines;
  const Expr sweep = lines > 0 ? lines : breadth;
  const std::vector<Segment> segments =
      period == 1 ? split_at_tests(group, last) : std::vector<Segment>{{0, length, group.stages}};

  // A long last axis is cut into pieces; short ones are taken several to a task.
  const int64_t points = std::max<int64_t>(points_per_task(group, target) / typical_size(sweep), 1);
  const bool cut = estimate(length) > 2 * points || (outer.empty() && !transposes && !length.is_constant());
  const int64_t piece = *round_up(points, starts_wide ? widest : lanes).as_int();
  Exprs shape = extents_of(outer);
  shape.push_back(lines > 0 ? ceil_div(breadth, lines) : Expr(1));
  shape.push_back(cut ? ceil_div(length, piece) : Expr(1));
  const Units units{inner_axes(group).empty() ? "map" : "window", shape,
                    cut ? 1 : divide_up(points, typical_size(length)), guard};

  for_each_unit(plan, target, units, [&](Writer& writer, const Exprs& unit) {
    const Expr first = unit.end()[-2] * lines;
    const ExprMap at = with({}, outer, unit);
    for (Segment segment : segments) {
      const Expr start = cut ? max(unit.back() * piece, segment.start) : segment.start;
      const Expr end = cut ? min(unit.back() * piece + piece, segment.end) : segment.end;
      const Expr count = cut && segments.size() == 1 ? part_of(length, start, piece) : max(end - start, 0);
      hoist_loads(writer, segment.stages, outer, at, gt(count, 0) & gt(breadth, 0));
      const auto interior =
          period == 1 && !group.axes.empty() ? find_interior({.stages = segment.stages}, last) : std::nullopt;
      const auto run_trip = [&](const Expr& offset, const VectorTrip& trip) {
        const Expr place = offset + trip.position;
        const TransposedTile tile{across, first, last, place - lane_axis(trip.lanes), start + count};
        const auto run = [&](const std::vector<Stage>& stages) {
          writer.loop(lines > 0 ? part_of(breadth, first, lines) : breadth, [&](const Expr& i) {
            run_point(writer, stages, with(at, {swept, last}, {first + i, place}), trip,
                      starts_wide && trip.lanes == widest);
          });
        };
        if (transposes) return run(read_transposed(writer, segment.stages, at, tile));
        const Expr is_inside = interior && trip.valid.is_true()
                                   ? ge(tile.start, interior->start) & le(tile.start + trip.lanes, interior->end)
                                   : boolean(false);
        writer.when(is_inside, [&] { run(interior->stages); });
        writer.when(!is_inside, [&] { run(segment.stages); });
      };
      const int usual = lanes_for(segment.end - segment.start);
      // The masks of several vectors are slow to put together and take apart, and the last trip of a window has many.
      const bool ends_narrow =
          interior && !length.is_constant() && has_shuffles(target) && usual > natural_lanes(target);
      const int wide = starts_wide ? widest : ends_narrow ? usual : 0;
      const Expr head = wide > 0 ? floor_div(count, wide) * wide : 0;
      if (wide > 0) vector_loop(writer, head, wide, [&](const VectorTrip& trip) { run_trip(start, trip); });
      if (wide > 0 && known_divisor(count) % wide == 0) continue;
      vector_loop(writer, count - head, ends_narrow ? natural_lanes(target) : usual,
                  [&](const VectorTrip& trip) { run_trip(start + head, trip); });
    }
  });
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

/// Where a fold computes a function that the last stage needs again, as softmax does, it keeps the values. `place_for`
/// gives the Load of where, or nothing.
void keep_functions(std::vector<Stage>& stages, FunctionRef<Expr(DType)> place_for) {
  Stage& last = stages.back();
  if (last.inner.empty() || last.stores.empty()) return;
  const Exprs wanted = collect(last.stores[0].value, ExprKind::Math);
  for (auto fold = stages.rbegin() + 1; fold != stages.rend(); ++fold) {
    const Exprs computed = collect(fold->values, ExprKind::Math);
    const auto shared = std::ranges::find_first_of(computed, wanted);
    if (shared == computed.end() || !depends_on(*shared, last.inner.back())) continue;
    const Expr place = place_for(shared->type());
    if (!place.defined()) continue;
    const ExprMap kept{{*shared, place}};
    for (Expr& value : fold->values) value = substitute(value, kept);
    for (Store& store : last.stores) store.value = substitute(store.value, kept);
    fold->stores.push_back({static_cast<int>(place.id()), place.position()[0], *shared});
    return;
  }
}

/// The lanes go along a row. Each stage must wait for the fold before it, so short rows go through it several at a
/// time.
void along_rows(Rows group, const Target& target, Plan& plan) {
  constexpr int64_t kMostRows = 8;
  constexpr int64_t kShortRow = 1024;
  const Exprs inner = inner_axes(group);
  const Expr length = product(extents_of(inner));
  pack_constants_along(group, inner.back(), plan);
  // Without registers for masks, LLVM packs those of several vectors to combine them, which costs more than it saves.
  const auto chooses = [](const Stage& stage) {
    return !stage.combine.empty() && stage.combine[0].is(ScalarOp::Select);
  };
  const bool packs_masks =
      has_shuffles(target) && target.vector_bytes < 64 && std::ranges::any_of(group.stages, chooses);
  const int registers = packs_masks ? 1 : registers_for(group);
  // A masked vector whose length is a power of two is quicker to fold than a shorter one.
  const int lanes =
      static_cast<int>(std::bit_ceil(static_cast<unsigned>(choose_lanes(inner.back().extent(), target, registers))));
  const int64_t points = points_per_task(group, target);
  const bool waits = std::ranges::count_if(group.stages, [](const Stage& stage) { return !stage.inner.empty(); }) > 1;
  const int64_t most = waits && !group.axes.empty() ? std::min(points, kMostRows) : 1;
  const Expr together = select(le(length, kShortRow), most, 1);
  const Exprs axes = group.axes.empty() ? Exprs{0} : group.axes;
  Exprs shape = extents_of(axes);
  const Expr rows = std::exchange(shape.back(), ceil_div(shape.back(), together));

  for_each_unit(plan, target, {"rows", shape, divide_up(points, estimate(together))},
                [&](Writer& writer, const Exprs& unit) {
                  const Expr first = unit.back() * together;
                  std::vector<Stage> stages = group.stages;
                  keep_functions(stages, [&](DType type) {
                    const Store& row = stages.back().stores[0];
                    if (row.condition.is_true() && row.value.type() == type) return plan.load(row.buffer, row.address);
                    if (!length.is_constant() || estimate(length) > 16 * kShortRow) return Expr();
                    return writer.load(writer.add_memory(kernel::Space::Shared, type, estimate(together * length)),
                                       (axes.back() - first) * length + linearize(inner, extents_of(inner)));
                  });
                  ExprMap at = with({}, axes, unit);
                  // The results of earlier stages, and the memories in which they wait.
                  std::vector<std::pair<Expr, int>> waiting;
                  for (const Stage& stage : stages) {
                    const size_t earlier = waiting.size();
                    for (const Expr& result : together.as_int() == 1 ? Exprs{} : stage.results)
                      waiting.emplace_back(result, writer.add_memory(kernel::Space::Shared, result.type(), most));
                    writer.loop(together.as_int() == 1 ? together : min(rows - first, together), [&](const Expr& i) {
                      at = with(std::move(at), {axes.back()}, {first + i});
                      for (const auto& [result, memory] : std::span(waiting).first(earlier))
                        at[result] = cast(result.type(), writer.compute({writer.load(memory, i)})[0]);
                      const Exprs results = stage.inner.empty() ? run_step(writer, instantiate(stage, at), stage.init)
                                                                : fold_along(writer, stage, at, lanes);
                      at = with(std::move(at), stage.results, results);
                      for (const auto& [result, memory] : std::span(waiting).subspan(earlier))
                        writer.store(memory, i, at[result]);
                    });
                  }
                });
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

void rows_cpu(Rows group, const Target& target, Plan& plan) {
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
