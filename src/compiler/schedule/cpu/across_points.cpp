// Maps and windows on CPUs: tasks of consecutive points, with the lanes across the points of the last axis.
#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/block.h"
#include "compiler/schedule/cpu/regroup.h"
#include "compiler/schedule/cpu/rows.h"
#include "compiler/schedule/cpu/segments.h"
#include "compiler/schedule/cpu/shuffles.h"
#include "compiler/schedule/cpu/transposed_tiles.h"
#include "compiler/schedule/cpu/units.h"
#include "compiler/schedule/reproducible/strands.h"
#include "compiler/schedule/stages.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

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

/// Whether computing a point twice does no harm.
bool is_repeatable(const Rows& group) {
  const Exprs loads = collect(exprs_of(group), ExprKind::Load);
  const auto is_loaded = [&](const Store& store) { return std::ranges::count(loads, store.buffer, &Expr::id) != 0; };
  return std::ranges::none_of(group.stages,
                              [&](const Stage& stage) { return std::ranges::any_of(stage.stores, is_loaded); });
}

/// Runs the stages of `interior` where the `count` places from `first` lie in it, and elsewhere `stages`.
void either_side(Writer& writer, const std::optional<Segment>& interior, const Expr& first, int count,
                 const std::vector<Stage>& stages, FunctionRef<void(const std::vector<Stage>&)> run) {
  if (!interior) return run(stages);
  const Expr is_inside = ge(first, interior->start) & le(first + count, interior->end);
  writer.when(is_inside, [&] { run(interior->stages); });
  writer.when(!is_inside, [&] { run(stages); });
}

class AcrossPoints {
 public:
  AcrossPoints(Rows group, const Target& target, Plan& plan, bool may_transpose)
      : group_(std::move(group)),
        target_(target),
        plan_(plan),
        period_(absorb_short_axis(group_, target)),
        last_(group_.axes.empty() ? Expr(0) : group_.axes.back()),
        length_(extents_of({&last_, 1})[0]) {
    if (!group_.axes.empty() && period_ == 1) pack_constants_along(group_, last_, plan);
    if (period_ == 1 && may_transpose) across_ = transposed_axis(group_, target);
    registers_ = registers_for(group_);
    starts_wide_ =
        !group_.axes.empty() && has_shuffles(target) && length_.interval().high >= widest() && folds_columns(group_);
    choose_sweep();
  }

  void write(const Expr& guard) {
    const std::vector<Segment> segments =
        period_ == 1 ? split_at_tests(group_, last_) : std::vector<Segment>{{0, length_, group_.stages}};
    // A long last axis is cut into pieces; short ones are taken several to a task.
    const int64_t points =
        std::max<int64_t>(points_per_task(group_, target_) / typical_size(lines_ > 0 ? lines_ : breadth()), 1);
    const bool is_cut = estimate(length_) > 2 * points || (outer_.empty() && !transposes() && !length_.is_constant());
    const int64_t piece = *round_up(points, starts_wide_ ? widest() : lanes_for(length_)).as_int();
    Exprs shape = extents_of(outer_);
    shape.push_back(lines_ > 0 ? ceil_div(breadth(), lines_) : Expr(1));
    shape.push_back(is_cut ? ceil_div(length_, piece) : Expr(1));
    const Units units{inner_axes(group_).empty() ? "map" : "window", shape,
                      is_cut ? 1 : divide_up(points, typical_size(length_)), guard};

    for_each_unit(plan_, target_, units, [&](Writer& writer, const Exprs& unit) {
      const Expr first_line = unit.end()[-2] * lines_;
      const Expr line_count = lines_ > 0 ? part_of(breadth(), first_line, lines_) : breadth();
      for (const Segment& segment : segments) {
        const Expr start = is_cut ? max(unit.back() * piece, segment.start) : segment.start;
        const Expr end = is_cut ? min(unit.back() * piece + piece, segment.end) : segment.end;
        const Expr count = is_cut && segments.size() == 1 ? part_of(length_, start, piece) : max(end - start, 0);
        write_stretch(writer, {with({}, outer_, unit), first_line, line_count, start, count, segment.stages},
                      lanes_for(segment.end - segment.start));
      }
    });
  }

 private:
  /// The points of a unit in one segment: `count` along the last axis from `start`, on the lines from `first_line`.
  struct Stretch {
    ExprMap at;
    Expr first_line;
    Expr line_count;
    Expr start;
    Expr count;
    std::vector<Stage> stages;
    std::optional<Segment> interior;
  };

  bool transposes() const { return !across_.is_constant(); }
  /// Squares of those are wider than a vector of 32-bit lanes.
  bool transposes_small_elements() const {
    const auto is_small = [](const Expr& load) { return byte_size(load.type()) < 4; };
    return transposes() && std::ranges::any_of(collect(exprs_of(group_), ExprKind::Load), is_small);
  }
  int widest() const { return natural_lanes(target_) * target_.vector_registers / 2; }
  Expr breadth() const { return extents_of({&swept_, 1})[0]; }

  int lanes_for(const Expr& extent) const {
    if (transposes()) return kTileSide;
    if (shares_masks_) return natural_lanes(target_);
    return period_ > 1 ? lanes_for_period(period_, target_) : choose_lanes(extent, target_, registers_);
  }

  void choose_sweep() {
    constexpr int64_t kFewLines = 16;
    constexpr int64_t kLongLine = 1024;
    const bool sweeps_windows = !starts_wide_ && has_wide_windows(group_, target_);
    const size_t rank = group_.axes.size();
    const int copies = points_to_jam(group_, static_cast<int>(divide_up(lanes_for(length_), natural_lanes(target_))));
    if (copies > 1 && !starts_wide_) jam_neighbours(group_, copies, plan_);
    shares_masks_ = period_ == 1 && rank > 1 && group_.axes.size() == rank && !length_.is_constant() &&
                    find_interior(group_, last_).has_value();
    swept_ = (sweeps_windows && group_.axes.size() == rank) || shares_masks_ ? group_.axes.end()[-2] : across_;
    sweeps_ends_ =
        swept_.is_constant() && inner_axes(group_).empty() && overlaps_ends() && estimate(length_) < kLongLine;
    if (sweeps_ends_) swept_ = group_.axes.end()[-2];
    lines_ = transposes() ? kTileSide : sweeps_windows || swept_.is_constant() ? 0 : kFewLines;
    outer_ = group_.axes;
    std::erase_if(outer_, [&](const Expr& axis) { return axis == last_ || axis == swept_; });
  }

  /// Whether lines of an open length should end in a vector that overlaps the one before it. Without registers for
  /// masks, a masked store costs as much as all the rest of a light trip.
  bool overlaps_ends() const {
    const bool is_light = registers_for(group_) > 2;
    return group_.axes.size() > 1 && !length_.is_constant() && period_ == 1 && !starts_wide_ && is_light &&
           has_shuffles(target_) && target_.vector_bytes < 64 && is_repeatable(group_);
  }

  void write_stretch(Writer& writer, Stretch stretch, int lanes) {
    const Expr& count = stretch.count;
    hoist_loads(writer, stretch.stages, outer_, stretch.at, gt(count, 0) & gt(breadth(), 0));
    if (period_ == 1 && !group_.axes.empty()) stretch.interior = find_interior({.stages = stretch.stages}, last_);
    const bool overlaps = overlaps_ends() && !floor_mod(count, lanes).is_constant();
    // The masks of several vectors are slow to put together and take apart, and the last trip of a window has many.
    const bool ends_narrow = (overlaps || (stretch.interior && !length_.is_constant() && has_shuffles(target_))) &&
                             !transposes_small_elements() && lanes > natural_lanes(target_);
    const int wide = starts_wide_ ? widest() : ends_narrow || sweeps_ends_ ? lanes : 0;
    const Expr head = wide > 0 ? floor_div(count, wide) * wide : 0;
    if (wide > 0) write_head(writer, stretch, head, wide);
    if (wide > 0 && known_divisor(count) % wide == 0) return;
    const int narrow = ends_narrow ? natural_lanes(target_) : lanes;
    if (overlaps) return write_overlapping(writer, stretch, head, narrow);
    write_trips(writer, stretch, head, count - head, narrow);
  }

  void write_head(Writer& writer, const Stretch& stretch, const Expr& count, int lanes) {
    if (!sweeps_ends_) return write_trips(writer, stretch, 0, count, lanes);
    writer.loop(select(gt(count, 0), stretch.line_count, 0), [&](const Expr& i) {
      Stretch line = stretch;
      line.first_line = stretch.first_line + i;
      line.line_count = 1;
      hoist_loads(writer, line.stages, appended(outer_, swept_), with(line.at, {swept_}, {line.first_line}),
                  boolean(true));
      write_trips(writer, line, 0, count, lanes);
    });
  }

  void write_trips(Writer& writer, const Stretch& stretch, const Expr& first, const Expr& count, int lanes) {
    vector_loop(writer, count, lanes, [&](const VectorTrip& trip) { write_trip(writer, stretch, first, trip); });
  }

  /// The points from `first` on, in whole vectors. A stretch shorter than one takes narrower vectors if it is a plain
  /// map, and otherwise a mask.
  void write_overlapping(Writer& writer, const Stretch& stretch, const Expr& first, int lanes) {
    constexpr int kShortVector = 4;
    const Expr& count = stretch.count;
    const auto cover = [&](const Expr& trips, const Expr& from, int width) {
      writer.loop(trips, [&](const Expr& i) {
        const Expr place = writer.compute_index(min(from + i * width, count - width), length_);
        write_trip(writer, stretch, place, {lane_axis(width), width, boolean(true)});
      });
    };
    cover(select(ge(count, lanes), ceil_div(count - first, lanes), 0), first, lanes);
    writer.when(gt(count, 0) & lt(count, lanes), [&] {
      if (transposes() || !inner_axes(group_).empty())
        return write_trip(writer, stretch, 0, {lane_axis(lanes), lanes, lt(lane_axis(lanes), count)});
      const Expr is_long = ge(count, kShortVector) & boolean(lanes > kShortVector);
      cover(select(is_long, ceil_div(count, kShortVector), 0), 0, kShortVector);
      write_trips(writer, stretch, 0, select(is_long, 0, count), 1);
    });
  }

  /// One vector of points, `offset` further into the stretch than `trip` says, on each of the stretch's lines.
  void write_trip(Writer& writer, const Stretch& stretch, const Expr& offset, const VectorTrip& trip) {
    const Expr place = stretch.start + offset + trip.position;
    const Expr first = place - lane_axis(trip.lanes);
    const auto run = [&](const std::vector<Stage>& stages) { sweep_lines(writer, stretch, stages, place, trip); };
    if (transposes()) {
      const TransposedTile tile{across_, stretch.first_line, last_, first, stretch.start + stretch.count, trip.lanes};
      return run(read_transposed(writer, stretch.stages, stretch.at, tile));
    }
    either_side(writer, trip.valid.is_true() ? stretch.interior : std::nullopt, first, trip.lanes, stretch.stages, run);
  }

  void sweep_lines(Writer& writer, const Stretch& stretch, const std::vector<Stage>& stages, const Expr& place,
                   const VectorTrip& trip) {
    const auto interior =
        shares_masks_ && trip.valid.is_true() ? find_interior({.stages = stages}, swept_) : std::nullopt;
    writer.loop(stretch.line_count, [&](const Expr& i) {
      const Expr line = stretch.first_line + i;
      either_side(writer, interior, line, 1, stages, [&](const std::vector<Stage>& chosen) {
        run_point(writer, chosen, with(stretch.at, {swept_, last_}, {line, place}), trip,
                  starts_wide_ && trip.lanes == widest());
      });
    });
  }

  Rows group_;
  const Target& target_;
  Plan& plan_;
  /// As absorb_short_axis gives it.
  int period_;
  Expr last_;
  Expr length_;
  /// As transposed_axis gives it.
  Expr across_ = 0;
  int registers_ = 1;
  /// Whether a stretch begins in vectors of half of all the registers.
  bool starts_wide_ = false;
  /// Whether the windows are padded at an open length. A few lines of them then share their masks.
  bool shares_masks_ = false;
  /// Whether only the ends of lines are swept, so that short lines do not each have to choose their vectors.
  bool sweeps_ends_ = false;
  /// Each vector goes along this axis before the next vector starts, to use the lines that it has brought in. It goes
  /// `lines_` far, or to the end if that is 0.
  Expr swept_;
  int64_t lines_ = 0;
  /// The axes but for `swept_` and `last_`.
  Exprs outer_;
};

}  // namespace

void across_points(Rows group, const Target& target, Plan& plan, const Expr& guard, bool may_transpose) {
  AcrossPoints(std::move(group), target, plan, may_transpose).write(guard);
}

}  // namespace isorun::compiler::schedule
