#include "compiler/schedule/gpu/row_shape.h"

#include <algorithm>
#include <bit>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/fixed_order.h"
#include "compiler/ir/math/functions.h"
#include "compiler/schedule/reproducible/strands.h"
#include "format/target/reproducible.h"

namespace isorun::compiler::schedule {
namespace {

/// One thread is enough for so many steps, if there are many points.
constexpr int64_t kWindow = 32;
constexpr int64_t kSectorBytes = 32;

int64_t power_of_two_above(int64_t n) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(n))); }

/// Enough threads to keep every compute unit's memory system busy.
int64_t wanted_threads(const Target& target) { return int64_t{512} * target.compute_units; }

int most_threads(const Target& target, bool wants_many) {
  const int most = wants_many && target.shared_bytes >= (48 << 10) ? 1024 : 256;
  return static_cast<int>(std::bit_floor<unsigned>(std::min(target.max_threads, most)));
}

int64_t passes_of(const Rows& group) {
  return std::ranges::count_if(group.stages, [](const Stage& stage) { return !stage.inner.empty(); });
}

int widest_type(const Rows& group) {
  const Exprs inner = inner_axes(group);
  int widest = 1;
  for (const Expr& load : collect(exprs_of(group), ExprKind::Load)) {
    // An index that whole rows share sets no width.
    const bool runs = depends_on_any(load, inner) || group.axes.empty() || depends_on(load, group.axes.back());
    if (runs && !group.buffers[load.id()].constant) widest = std::max(widest, byte_size(load.type()));
  }
  for (const Stage& stage : group.stages) {
    for (const Store& store : stage.stores) widest = std::max(widest, byte_size(store.value.type()));
  }
  return widest;
}

/// The most lanes that fit one access and divide the axis that they run along.
int most_lanes(const Rows& group, bool along, const Target& target) {
  const Exprs axes = along ? inner_axes(group) : group.axes;
  if (axes.empty() || emulates_all_floats(target)) return 1;
  int lanes = std::clamp(target.vector_bytes / widest_type(group), 1, 8);
  while (known_divisor(axes.back().extent()) % lanes != 0) lanes /= 2;
  return lanes;
}

/// The loads of inputs whose places are loaded too.
Exprs gathers_of(const Rows& group) {
  Exprs loads = collect(exprs_of(group), ExprKind::Load);
  std::erase_if(loads, [&](const Expr& load) {
    return group.buffers[load.id()].constant || !load.position()[0].contains(ExprKind::Load);
  });
  return loads;
}

class ShapeChooser {
 public:
  ShapeChooser(const Rows& group, const RowSizes& sizes, const Target& target)
      : group_(group),
        target_(target),
        inner_(inner_axes(group)),
        points_(sizes.points),
        steps_(sizes.steps),
        wanted_(wanted_threads(target)),
        widest_(widest_type(group)),
        is_large_(sizes.elements() >= large_work(target)) {}

  RowShape choose() {
    shape_.threads = std::min(most_threads(target_, false), 128);
    shape_.along = runs_along_rows(group_) && !are_windows();
    shape_.lanes = most_lanes(group_, shape_.along, target_);
    if (shape_.along) {
      share_along();
    } else {
      share_across();
    }
    if (needs_strands(group_, target_)) {
      keep_strands();
    } else if (!emulates_all_floats(target_) && !choose_transposing_block() && !choose_sharing_block()) {
      choose_filling_block();
    }
    if (!needs_strands(group_, target_)) enlarge_groups();
    shape_.needs_cache = needs_cache();
    return shape_;
  }

 private:
  /// How far apart neighbouring points lie in the main input; 0 if there is none.
  int64_t point_stride() const {
    const Expr load = group_.axes.empty() ? Expr() : main_load(group_.buffers, group_.stages[0]);
    return load.defined() ? typical_stride(load.position()[0], group_.axes.back()) : 0;
  }

  /// Whether the work is long, and reads elements again that other threads have just read.
  bool needs_cache() const {
    if (shape_.along || group_.axes.empty()) return false;
    const auto reads = std::ssize(gathers_of(group_));
    if (reads > 1 || gathers_sparsely()) return points_ * steps_ * reads >= 4 * large_work(target_);
    const Expr load = inner_.empty() ? Expr() : main_load(group_.buffers, group_.stages[0]);
    return load.defined() &&
           points_ * steps_ >= std::max(64 * large_work(target_), 2 * estimate(group_.buffers[load.id()].elements));
  }

  /// The threads of the launch, if each took one point.
  int64_t unblocked_threads() const { return points_ * shape_.team / (shape_.along ? 1 : shape_.lanes); }

  /// Whether many points each read short runs, or runs that overlap those of their neighbours.
  bool are_windows() const {
    const auto stores_steps = [](const Stage& stage) { return !stage.inner.empty() && !stage.stores.empty(); };
    if (points_ < wanted_ / 8 || std::ranges::any_of(group_.stages, stores_steps) || group_.axes.empty()) return false;
    const int64_t run = inner_.back().extent().interval().high;
    if (run <= kWindow / 2 && (inner_.size() > 1 || run <= 8)) return true;
    const int64_t stride = point_stride();
    return stride > 0 && 2 * stride <= estimate(inner_.back().extent());
  }

  /// Whether neighbouring points look up their places in an input that is no smaller than the work. Their elements
  /// are then nearest where neighbouring threads take them.
  bool gathers_sparsely() const {
    if (group_.axes.empty() || !is_large_) return false;
    return std::ranges::any_of(gathers_of(group_), [&](const Expr& load) {
      const auto varies = [&](const Expr& index) { return depends_on(index, group_.axes.back()); };
      return estimate(group_.buffers[load.id()].elements) >= points_ &&
             std::ranges::any_of(collect(load.position()[0], ExprKind::Load), varies);
    });
  }

  void share_along() {
    const bool is_dynamic = !product(extents_of(inner_)).is_constant();
    while (shape_.lanes > 1 && steps_ / shape_.lanes < (is_large_ && !is_dynamic ? 4 : target_.subgroup_size))
      shape_.lanes /= 2;
    const int64_t vectors = steps_ / shape_.lanes;
    // A row of dynamic length may turn out far longer than its hint.
    const int64_t useful = power_of_two_above(std::max(vectors, is_dynamic ? kWindow : 1));
    const int64_t busy = power_of_two_above(divide_up(wanted_, points_));
    // A team that is one subgroup needs no barrier.
    int64_t team = vectors <= 4 * kWindow && points_ >= target_.compute_units ? 32 : std::max<int64_t>(busy, 32);
    if (is_large_ && !is_dynamic) {
      // With a few vectors for each thread, a row stays in registers from one pass to the next.
      const int64_t few = useful / (vectors <= 8 * kWindow && useful > 4 * kWindow ? 8
                                    : passes_of(group_) > 1                        ? 4
                                                                                   : 16);
      team = std::max({few, busy, std::min<int64_t>(useful / 4, 32), int64_t{4}});
    }
    const int64_t most = most_threads(target_, vectors >= 2048 && (points_ < wanted_ / 256 || passes_of(group_) > 1));
    shape_.team = static_cast<int>(std::min({std::max(team, useful / 64), useful, most}));
    shape_.threads = std::max(shape_.threads, shape_.team);
  }

  void share_across() {
    // Where points lie a few elements apart, what a thread's lanes span should still be one access.
    const int64_t stride = inner_.empty() ? 0 : point_stride();
    while (stride <= 4 && shape_.lanes > 1 && stride * shape_.lanes * widest_ > target_.vector_bytes) shape_.lanes /= 2;
    if (gathers_sparsely()) shape_.lanes = 1;
    const bool is_shared = steps_ > kWindow || (steps_ > kMostUnrolled && points_ < wanted_ / 4);
    // In large work, a team makes up for the threads that wide lanes take away.
    const int64_t sharers = is_large_ && is_shared && !runs_along_rows(group_) ? std::min<int64_t>(steps_ / 8, 16) : 1;
    while (shape_.lanes > 1 && points_ / shape_.lanes * std::max<int64_t>(sharers, 1) < wanted_ / 2) shape_.lanes /= 2;
    if (!is_shared) return;
    // One long reduction down a few columns, as in global pooling, fills few groups, and so takes large ones.
    const bool is_deep = group_.stages.size() <= 2 && points_ <= 8 * target_.compute_units &&
                         product(extents_of(inner_)).interval().high >= 1024;
    const int threads = most_threads(target_, is_deep);
    int64_t needed = power_of_two_above(divide_up(wanted_, divide_up(points_, shape_.lanes)));
    if (is_large_ && passes_of(group_) > 1) needed = std::max(needed, power_of_two_above(steps_) / 8);
    // Neighbouring points fill an access together, unless they all read the same.
    const int64_t most = threads / std::min<int64_t>(power_of_two_above(points_), stride == 0 && is_deep ? 1 : 8);
    shape_.team = static_cast<int>(std::max<int64_t>(
        std::min({needed, power_of_two_above(is_deep ? std::max<int64_t>(steps_, 1024) : steps_) / 4, most}), 1));
    if (shape_.team > 1) shape_.threads = threads;
  }

  /// A Hopper GPU starts less than one group in a nanosecond, so many groups must each move several kilobytes.
  void enlarge_groups() {
    if (shape_.team > 1 && !shape_.along) return;
    const int64_t threads = unblocked_threads() / shape_.block.count;
    const auto has_many_groups = [&] { return threads / shape_.threads > int64_t{8} * target_.compute_units; };
    if (!has_many_groups()) return;
    const bool is_light = steps_ <= 4 * shape_.team && most_for_code() >= 8 * shape_.block.count;
    const int most = std::min(most_threads(target_, true), is_light ? 512 : 256);
    while (shape_.threads < most && has_many_groups()) shape_.threads *= 2;
  }

  void keep_strands() {
    const int64_t longest = product(extents_of(inner_)).interval().high;
    const bool is_alone = shape_.along ? longest <= kMostUnrolled : shape_.team == 1 && longest <= kBlockLength;
    if (shape_.along || !is_alone) shape_.lanes = 1;
    shape_.along = shape_.along && !is_alone;
    shape_.team = is_alone ? 1 : kStrands;
    const int most = most_threads(target_, false);
    shape_.threads = shape_.along || is_alone ? std::min(most, 128) : std::max(shape_.threads, most);
  }

  /// The most points that a thread may take, so that its code stays short.
  int64_t most_for_code() const {
    constexpr int64_t kMostOperations = 2048;
    Exprs expanded;
    for (const Expr& e : exprs_of(group_)) expanded.push_back(math::expand_math(e));
    return kMostOperations / (int64_t{shape_.lanes} * (1 + operation_count(expanded)));
  }

  /// The same, and so that there are threads enough.
  int64_t most_in_block() const { return std::min(unblocked_threads() / (wanted_ / 2), most_for_code()); }

  /// For a map whose main input is contiguous along another axis than the last.
  bool choose_transposing_block() {
    if (!inner_.empty() || group_.axes.size() < 2 || points_ < wanted_ / 2) return false;
    const Expr load = main_load(group_.buffers, group_.stages[0]);
    if (!load.defined() || typical_stride(load.position()[0], group_.axes.back()) <= 2) return false;
    for (size_t i = group_.axes.size() - 1; i-- > 0;) {
      const auto affine = split_affine(load.position()[0], group_.axes[i]);
      if (!affine || affine->stride.as_int() != 1) continue;
      const Expr& extent = group_.axes[i].extent();
      const int64_t bytes = byte_size(load.type());
      const int64_t most = std::clamp<int64_t>(std::min(most_in_block(), target_.vector_bytes / bytes), 1, 8);
      const int64_t length = extent.as_int().value_or(kMaxExtent);
      const auto count = length <= most ? length : static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(most)));
      const int64_t neighbours = std::min({2 * kSectorBytes / (count * bytes), int64_t{8}, divide_up(length, count)});
      shape_.block = {i, static_cast<int>(count), 1, static_cast<int>(std::max<int64_t>(neighbours, 1))};
      return true;
    }
    return false;
  }

  /// The part of `loads` that neighbours along `axis` need not repeat.
  double shared_part(const Exprs& loads, const Expr& axis) const {
    double shared = 0;
    for (const Expr& load : loads) {
      const int64_t stride = typical_stride(load.position()[0], axis);
      const bool slides = !shape_.along && !inner_.empty() && estimate(inner_.back().extent()) > 1 &&
                          stride == typical_stride(load.position()[0], inner_.back());
      shared += !depends_on(load, axis) ? 1 : slides ? 0.5 : 0;
    }
    return shared / static_cast<double>(loads.size());
  }

  /// For points that read the same weights, tables or taps.
  bool choose_sharing_block() {
    if (!is_large_ || passes_of(group_) > 1 || (shape_.team > 1 && !shape_.along)) return false;
    Exprs loads = collect(exprs_of(group_), ExprKind::Load);
    if (!inner_.empty()) std::erase_if(loads, [&](const Expr& load) { return !depends_on_any(load, inner_); });
    if (loads.size() < (inner_.empty() ? 5 : 1)) return false;
    const int64_t most = most_in_block();
    double best = 0.3;
    for (size_t i = group_.axes.size() - (shape_.along || group_.axes.empty() ? 0 : 1); i-- > 0;) {
      // Neighbouring threads must still read whole lines of the cache.
      const Expr run = product(extents_of(std::span(group_.axes).subspan(i + 1)));
      if (!shape_.along && estimate(run) * widest_ < 2 * kSectorBytes) continue;
      const int64_t divisor = known_divisor(group_.axes[i].extent());
      constexpr std::array kCounts = {4, 3, 5, 7, 2};
      const auto* count = std::ranges::find_if(kCounts, [&](int each) { return each <= most && divisor % each == 0; });
      const double saved = count == kCounts.end() ? 0 : shared_part(loads, group_.axes[i]) * (1 - 1.0 / *count);
      if (saved <= best) continue;
      best = saved;
      shape_.block = {i, *count};
    }
    // More threads hide latency better than wider accesses save instructions.
    if (shape_.block.count > 1 && !shape_.along) shape_.lanes = std::min(shape_.lanes, 4);
    return shape_.block.count > 1;
  }

  /// For large work of odd sizes, whose threads would have too few bytes in flight, and spend their time on positions.
  void choose_filling_block() {
    constexpr int64_t kEnoughBytes = 16;
    const int64_t bytes =
        int64_t{shape_.lanes} * widest_ * divide_up(steps_, shape_.team * (shape_.along ? shape_.lanes : 1));
    if (!is_large_ || group_.axes.empty() || (shape_.team > 1 && !shape_.along) || steps_ > kWindow * shape_.team)
      return;
    const int64_t wanted = inner_.empty()                                  ? kEnoughBytes / bytes
                           : shape_.lanes == 1 && bytes < 2 * kEnoughBytes ? 4
                                                                           : 1;
    const auto count =
        static_cast<int>(std::bit_floor(static_cast<uint64_t>(std::min({wanted, most_in_block(), int64_t{8}}))));
    if (count < 2) return;
    // Each block should be whole, or one of many.
    const auto suits = [&](const Expr& extent, int span) {
      return known_divisor(extent) % span == 0 || estimate(extent) >= 4 * span ||
             (!extent.is_constant() && extent == group_.axes[0].extent());
    };
    const size_t last = group_.axes.size() - 1;
    const int spacing = shape_.along ? 1 : target_.subgroup_size;
    if ((shape_.along || shape_.lanes == 1) && suits(group_.axes[last].extent(), count * spacing)) {
      shape_.block = {last, count, spacing};
      return;
    }
    // Conditions, as on padding, are seldom about the outer axes.
    for (size_t i = 0; i < last && shape_.block.count == 1; ++i) {
      if (suits(group_.axes[i].extent(), count)) shape_.block = {i, count};
    }
  }

  const Rows& group_;
  const Target& target_;
  Exprs inner_;
  int64_t points_;
  int64_t steps_;
  int64_t wanted_;
  int widest_;
  bool is_large_;
  RowShape shape_;
};

}  // namespace

std::string RowShape::name() const {
  if (is_split) return "rows_split";
  return format("rows_{}_threads{}_team{}_lanes{}_block{}.{}.{}.{}", along ? "along" : "across", threads, team, lanes,
                block.axis, block.count, block.spacing, block.neighbours);
}

RowSizes row_sizes(const Rows& group, int64_t scale) {
  const Expr points = product(extents_of(group.axes));
  const Expr steps = product(extents_of(inner_axes(group)));
  // A length that a loop carries has no useful hint.
  const int64_t least_steps = std::clamp<int64_t>(steps.interval().high, 1, 2 * kWindow);
  return {typical_size(points) * (points.is_constant() ? 1 : scale),
          typical_size(steps, least_steps) * (points.is_constant() && !steps.is_constant() ? scale : 1)};
}

int64_t large_work(const Target& target) { return 16 * wanted_threads(target); }

Expr main_load(const Buffers& buffers, const Stage& stage) {
  Exprs exprs = stage.values;
  for (const Store& store : stage.stores) exprs.push_back(store.value);
  Expr main;
  int64_t largest = -1;
  for (const Expr& load : collect(exprs, ExprKind::Load)) {
    const int64_t size = buffers[load.id()].constant ? 0 : estimate(buffers[load.id()].elements);
    if (size <= largest || (!stage.inner.empty() && !depends_on_any(load, stage.inner))) continue;
    main = load;
    largest = size;
  }
  return main;
}

RowShape choose_row_shape(const Rows& group, const RowSizes& sizes, const Target& target) {
  return ShapeChooser(group, sizes, target).choose();
}

bool can_split(const RowSizes& sizes, const Target& target) {
  constexpr int64_t kShortestRow = 512;
  return !is_reproducible(target) && sizes.steps >= kShortestRow;
}

bool pays_to_split(const Rows& group, const RowSizes& sizes, const Target& target) {
  if (!can_split(sizes, target)) return false;
  const Exprs inner = inner_axes(group);
  // Where a thread's trips are limited, or may be far more than their hint, a long row is split in any case.
  const bool is_wary = target.loop_budget > 0 || !product(extents_of(inner)).is_constant();
  if (sizes.steps >= (is_wary && sizes.points < 128 ? 1 << 14 : 1 << 18)) return true;

  const bool is_very_large = sizes.elements() >= 4 * large_work(target);
  const bool along = runs_along_rows(group);
  const bool has_long_runs = along && estimate(inner.back().extent()) * widest_type(group) >= 2 * kSectorBytes;
  // Several passes over a large input would each come from memory.
  if (is_very_large && !has_long_runs && passes_of(group) > 1) return true;
  // The elements that a compute unit gets through in the time that two more launches take.
  const int64_t launches = has_long_runs ? 48 << 10 : 12 << 10;
  // Across the rows, a group takes enough of them to fill its accesses.
  const int64_t together = std::min<int64_t>(along ? 1 : is_very_large ? 32 : 8, sizes.points);
  const int64_t rounds = divide_up(divide_up(sizes.points, together), target.compute_units);
  return rounds * together * sizes.steps > sizes.elements() / target.compute_units * 5 / 4 + launches;
}

std::vector<RowShape> other_row_shapes(const Rows& group, const RowShape& chosen, const Target& target) {
  std::vector<RowShape> shapes;
  if (needs_strands(group, target) || emulates_all_floats(target)) return shapes;
  const int64_t steps = row_sizes(group, 1).steps;
  const auto add = [&](RowShape shape) {
    shape.threads = std::max(shape.threads, shape.team * (shape.along || shape.team == 1 ? 1 : 8));
    const bool fits = shape.lanes >= 1 && shape.lanes <= most_lanes(group, shape.along, target) && shape.team >= 1 &&
                      shape.team <= power_of_two_above(steps) && shape.threads <= most_threads(target, true) &&
                      (shape.block.spacing == 1 || shape.lanes == 1) && (shape.team <= 256 || shape.block.count == 1) &&
                      (target.loop_budget == 0 || shape.team * shape.lanes >= chosen.team * chosen.lanes);
    if (fits && shape.name() != chosen.name()) shapes.push_back(shape);
  };
  const auto vary = [&](auto RowShape::* member, auto value) {
    RowShape shape = chosen;
    shape.*member = value;
    add(shape);
  };
  vary(&RowShape::block, PointBlock{});
  vary(&RowShape::lanes, chosen.lanes * 2);
  vary(&RowShape::lanes, chosen.lanes / 2);
  for (const int team : {chosen.team * 2, chosen.team / 2, chosen.team * 4, chosen.team / 4})
    vary(&RowShape::team, team);
  if (chosen.threads < 256) vary(&RowShape::threads, 256);
  if (steps > 1 && !group.axes.empty()) {
    const int team = chosen.along ? 1 : static_cast<int>(std::min<int64_t>(power_of_two_above(steps), 32));
    add({.threads = chosen.threads, .team = team, .along = !chosen.along});
  }
  return shapes;
}

Rows in_blocks(const Rows& group, const RowShape& shape, FreshNames& names) {
  const PointBlock& block = shape.block;
  if (block.count == 1 && block.neighbours == 1) return group;
  const Expr whole = group.axes[block.axis];
  const int64_t span = int64_t{block.count} * block.spacing * block.neighbours;
  const Expr high = names.axis(ceil_div(whole.extent(), span));
  const Expr low = names.axis(block.spacing * block.neighbours);
  const Expr first = high * span + low * (block.spacing > 1 ? 1 : block.count);

  Rows blocked{.buffers = group.buffers, .axes = group.axes};
  blocked.axes[block.axis] = high;
  ExprMap at;
  Expr lane = 0;
  if (block.neighbours > 1) {
    const Expr last = group.axes.back();
    lane = names.axis(shape.lanes);
    blocked.axes.back() = names.axis(floor_div(last.extent(), shape.lanes));
    at[last] = blocked.axes.back() * shape.lanes + lane;
  }
  blocked.axes.insert(blocked.axes.end(), {low, lane});
  std::erase_if(blocked.axes, [](const Expr& axis) { return axis.is_constant(); });

  for (const Stage& stage : group.stages) {
    blocked.stages.push_back(
        {.inner = stage.inner,
         .combine = stage.combine.empty() ? Exprs() : repeat_combiner(stage.combine, block.count)});
  }
  for (int i = 0; i < block.count; ++i) {
    at[whole] = first + i * block.spacing;
    const Expr exists = known_divisor(whole.extent()) % span == 0 ? boolean(true) : lt(at[whole], whole.extent());
    for (size_t s = 0; s < group.stages.size(); ++s) {
      const Stage copy = instantiate(group.stages[s], at, exists);
      Stage& all = blocked.stages[s];
      std::ranges::copy(copy.values, std::back_inserter(all.values));
      std::ranges::copy(copy.init, std::back_inserter(all.init));
      std::ranges::copy(copy.stores, std::back_inserter(all.stores));
      for (const Expr& result : copy.results) all.results.push_back(at[result] = names.variable(result.type()));
    }
  }
  return blocked;
}

}  // namespace isorun::compiler::schedule
