// Fused elementwise loops and reductions on GPUs. Each point has a team of one or more threads, which joins its
// partial results by a butterfly of subgroup shuffles, and through shared memory between subgroups.
#include <algorithm>
#include <bit>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/fixed_order.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/reproducible/strands.h"
#include "compiler/schedule/stages.h"
#include "format/target/reproducible.h"

namespace isorun::compiler::schedule {
namespace {

struct Shape {
  int threads = 1;
  /// The threads that share a point's inner axes. A power of two.
  int team = 1;
  /// Whether a team's threads are neighbours, with the lanes along the row. Otherwise neighbours, and lanes, are
  /// different points.
  bool along = false;
  int lanes = 1;

  int teams() const { return threads / team; }
  /// The distance between the threads of a team.
  int spacing() const { return along ? 1 : teams(); }
};

int64_t power_of_two_above(int64_t n) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(n))); }

Shape choose_shape(const Rows& group, const Target& target) {
  const Exprs inner = inner_axes(group);
  const int64_t points = std::max<int64_t>(estimate(product(extents_of(group.axes))), 1);
  const int64_t steps = std::max<int64_t>(estimate(product(extents_of(inner))), 1);
  // Enough threads to keep every compute unit's memory system busy.
  const int64_t wanted = int64_t{512} * target.compute_units;
  // One long reduction down a few columns, as in global pooling, fills few groups, and so takes large ones.
  const bool is_deep = !runs_along_rows(group) && group.stages.size() <= 2 && steps >= 1024 &&
                       points <= 8 * target.compute_units && target.shared_bytes >= (48 << 10);
  const auto most_threads =
      static_cast<int>(std::bit_floor<unsigned>(std::min(target.max_threads, is_deep ? 1024 : 256)));

  Shape shape{.threads = std::min(most_threads, 128), .along = runs_along_rows(group)};
  const Exprs& vector_axes = shape.along ? inner : group.axes;
  if (!vector_axes.empty()) {
    int widest = 1;
    for (const Buffer& buffer : group.buffers) widest = std::max(widest, buffer.constant ? 1 : byte_size(buffer.type));
    shape.lanes = std::clamp(target.vector_bytes / widest, 1, 8);
    const int64_t divisor = known_divisor(vector_axes.back().extent());
    const auto too_wide = [&] {
      return divisor % shape.lanes != 0 ||
             (shape.along ? steps / shape.lanes < target.subgroup_size : points / shape.lanes < wanted / 2);
    };
    while (shape.lanes > 1 && too_wide()) shape.lanes /= 2;
  }

  // A window is short enough for one thread, if there are many. A row of dynamic length may turn out far longer than
  // its hint.
  constexpr int64_t kWindow = 32;
  const bool is_dynamic = !product(extents_of(inner)).is_constant();
  if (shape.along) {
    // A team that is one subgroup needs no barrier.
    const bool is_short = steps / shape.lanes <= 4 * kWindow && points >= target.compute_units;
    const int64_t needed = is_short ? 32 : std::max<int64_t>(power_of_two_above(divide_up(wanted, points)), 32);
    const int64_t useful = power_of_two_above(std::max(steps / shape.lanes, is_dynamic ? kWindow : 1));
    shape.team = static_cast<int>(std::min({std::max(needed, useful / 64), useful, int64_t{most_threads}}));
  } else if (steps > kWindow || (steps > kMostUnrolled && points < wanted / 4)) {
    const int64_t needed = power_of_two_above(divide_up(wanted, divide_up(points, shape.lanes)));
    const int64_t most = most_threads / std::min<int64_t>(power_of_two_above(points), 8);
    shape.team = static_cast<int>(std::min({needed, power_of_two_above(steps) / 4, most}));
  }
  if (emulates_all_floats(target)) shape.lanes = 1;
  if (needs_strands(group, target)) {
    const int64_t longest = product(extents_of(inner)).interval().high;
    const bool is_alone = shape.along ? longest <= kMostUnrolled : shape.team == 1 && longest <= kBlockLength;
    if (shape.along || !is_alone) shape.lanes = 1;
    shape.along = shape.along && !is_alone;
    shape.team = is_alone ? 1 : kStrands;
  }
  if (shape.team > 1) shape.threads = shape.along ? std::max(shape.threads, shape.team) : most_threads;
  return shape;
}

class GpuRowsKernel {
 public:
  GpuRowsKernel(const Rows& group, const Shape& shape, const Target& target, Plan& plan)
      : group_(group),
        shape_(shape),
        units_(floor_div(product(extents_of(group.axes)), point_lanes())),
        writer_(plan, target,
                inner_axes(group).empty() ? "map"
                : shape.along             ? "rows"
                                          : "window",
                ceil_div(units_, shape.teams()), shape.threads) {}

  void write() {
    const Expr& thread = writer_.thread_id();
    member_ = floor_mod(floor_div(thread, shape_.spacing()), shape_.team);
    const Expr slot = shape_.along ? floor_div(thread, shape_.team) : floor_mod(thread, shape_.teams());
    const Expr unit = writer_.group_id() * shape_.teams() + slot;
    // Threads past the end repeat the last point without storing, so that all of them reach each barrier.
    const Expr active = known_divisor(units_) % shape_.teams() == 0 ? boolean(true) : lt(unit, units_);
    const Expr clamped = writer_.compute_index(active.is_true() ? unit : min(unit, units_ - 1), units_);
    ExprMap at = place({}, group_.axes, clamped, point_lanes());

    const auto [weights, inputs] = loads_to_hold(at);
    hold(weights);
    writer_.wait_for_inputs();
    hold(inputs);
    for (Stage stage : group_.stages) {
      for (Store& store : stage.stores) {
        store.condition = store.condition & active & (stage.inner.empty() ? eq(member_, 0) : boolean(true));
      }
      const Exprs results = run(stage, at);
      at = with(std::move(at), stage.results, results);
    }
    writer_.finish();
  }

 private:
  int point_lanes() const { return shape_.along ? 1 : shape_.lanes; }

  /// Adds to `at` the position of vector number `vector` in the domain of `axes`.
  static ExprMap place(ExprMap at, const Exprs& axes, const Expr& vector, int lanes) {
    if (axes.empty()) return at;
    Exprs extents = extents_of(axes);
    extents.back() = floor_div(extents.back(), lanes);
    Exprs position = delinearize(vector, extents);
    position.back() = position.back() * lanes + lane_axis(lanes);
    return with(std::move(at), axes, position);
  }

  bool is_shared(const Stage& stage) const { return !stage.inner.empty() && (shape_.team > 1 || shape_.along); }
  int row_lanes() const { return shape_.along ? shape_.lanes : 1; }
  Expr row_vectors(const Stage& stage) const { return floor_div(product(extents_of(stage.inner)), row_lanes()); }

  /// The steps that one thread takes in a stage.
  Expr trips(const Stage& stage) const {
    return is_shared(stage) ? ceil_div(row_vectors(stage), shape_.team) : product(extents_of(stage.inner));
  }

  /// Folds `take` over this thread's steps of a stage, each instantiated.
  Exprs walk(const Stage& stage, const ExprMap& at, const Exprs& start,
             FunctionRef<Exprs(const Stage&, const Exprs&)> take) {
    if (!is_shared(stage)) {
      const auto step = [&](const ExprMap& where, const Exprs& folded) {
        return take(instantiate(stage, where), folded);
      };
      return run_in_order(writer_, stage.inner, at, start, point_lanes(), step);
    }
    const Expr vectors = row_vectors(stage);
    const Expr trip = writer_.plan().names.axis(trips(stage));
    const auto step = [&](const ExprMap& where, const Exprs& folded) {
      const Expr vector = substitute(trip, where) * shape_.team + member_;
      const Expr valid = known_divisor(vectors) % shape_.team == 0 ? boolean(true) : lt(vector, vectors);
      return take(instantiate(stage, place(where, stage.inner, vector, row_lanes()), valid), folded);
    };
    return run_in_order(writer_, {trip}, at, start, shape_.lanes, step);
  }

  /// If a thread's work is short, its loads of weights and of inputs. Done at the start and kept in registers, they
  /// cost one wait for memory in all, and not one in each stage.
  std::pair<Exprs, Exprs> loads_to_hold(const ExprMap& at) {
    constexpr size_t kMostLanes = 96;
    if (needs_strands(group_, writer_.target())) return {};
    Rows unrolled;
    for (const Stage& stage : group_.stages) {
      const int64_t count = trips(stage).as_int().value_or(0);
      if (count == 0 || count > most_unrolled(writer_.target())) return {};
      walk(stage, at, {}, [&](const Stage& step, const Exprs&) {
        unrolled.stages.push_back(step);
        return Exprs{};
      });
    }
    Exprs weights;
    Exprs inputs;
    for (const Expr& load : collect(exprs_of(unrolled), ExprKind::Load)) {
      const auto is_known = [](const Expr& e) {
        return !e.contains(ExprKind::Load) && !e.contains(ExprKind::Variable);
      };
      if (!std::ranges::all_of(load.operands(), is_known)) continue;
      (group_.buffers[load.id()].constant ? weights : inputs).push_back(load);
    }
    if ((weights.size() + inputs.size()) * shape_.lanes > kMostLanes) return {};
    return {weights, inputs};
  }

  void hold(const Exprs& loads) { held_ = with(std::move(held_), loads, writer_.compute(loads)); }

  Exprs run(const Stage& stage, const ExprMap& at) {
    if (needs_strands(stage, writer_.target())) {
      return shape_.team == 1 ? fold_strands_in_turn(writer_, stage, at, shape_.lanes, boolean(true))
                              : fold_strands_in_team(writer_, stage, at, member_, shape_.spacing());
    }
    const auto take = [&](const Stage& step, const Exprs& folded) {
      return run_step(writer_, instantiate(step, held_), folded);
    };
    if (!is_shared(stage)) return walk(stage, at, stage.init, take);
    kernel::Values start = writer_.values(stage.init);
    for (kernel::Value& value : start) value = writer_.ir().splat(value, shape_.lanes);
    const Exprs folded = walk(stage, at, writer_.wrap(start), take);
    if (folded.empty()) return folded;
    return combine_team(stage, shape_.along ? combine_lanes(writer_, stage.combine, folded) : folded);
  }

  /// Gives every thread of a team the fold of all their tuples.
  Exprs combine_team(const Stage& stage, Exprs tuple) {
    const int reach = shuffle_reach(writer_);
    int joined = 1;
    for (; joined < shape_.team && joined * shape_.spacing() < reach; joined *= 2) {
      const Exprs other = shuffle_xor(writer_, tuple, joined * shape_.spacing());
      tuple = writer_.compute(combine_tuples(stage.combine, tuple, other));
    }
    if (joined == shape_.team) return tuple;

    // Through shared memory, in rounds: each thread reads up to kFanIn partial results.
    constexpr int kFanIn = 16;
    const int lanes = point_lanes();
    std::vector<int>& scratches = scratches_[join(tuple, " ", [](const Expr& e) { return to_string(e.type()); })];
    for (size_t i = scratches.size(); i < tuple.size(); ++i) {
      scratches.push_back(writer_.add_memory(kernel::Space::Shared, tuple[i].type(), int64_t{shape_.threads} * lanes));
    }
    const auto address = [&](const Expr& thread) { return thread * lanes + lane_axis(lanes); };
    while (joined < shape_.team) {
      const int count = std::min(shape_.team / joined, kFanIn);
      const int distance = joined * shape_.spacing();
      if (std::exchange(scratch_used_, true)) writer_.barrier();
      for (size_t i = 0; i < tuple.size(); ++i) writer_.store(scratches[i], address(writer_.thread_id()), tuple[i]);
      writer_.barrier();
      const Expr first = writer_.thread_id() - floor_mod(floor_div(writer_.thread_id(), distance), count) * distance;
      for (int part = 0; part < count; ++part) {
        Exprs other;
        for (const int scratch : scratches) other.push_back(writer_.load(scratch, address(first + part * distance)));
        tuple = writer_.compute(part == 0 ? other : combine_tuples(stage.combine, tuple, other));
      }
      joined *= count;
    }
    return tuple;
  }

  const Rows& group_;
  Shape shape_;
  Expr units_;
  Writer writer_;
  Expr member_;
  /// Loads that are already done.
  ExprMap held_;
  /// Shared memory for tuples, by their types.
  std::unordered_map<std::string, std::vector<int>> scratches_;
  bool scratch_used_ = false;
};

}  // namespace

void rows_gpu(Rows group, const Target& target, Plan& plan) {
  const Shape shape = choose_shape(group, target);
  const Exprs contiguous = shape.along ? inner_axes(group) : group.axes;
  if (!contiguous.empty()) pack_constants_along(group, contiguous.back(), plan);
  GpuRowsKernel(group, shape, target, plan).write();
}

}  // namespace isorun::compiler::schedule
