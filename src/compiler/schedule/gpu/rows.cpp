// Fused elementwise loops and reductions on GPUs. Each point has a team of one or more threads.
#include <algorithm>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/math/functions.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/gpu/merged_loads.h"
#include "compiler/schedule/gpu/split_rows.h"
#include "compiler/schedule/gpu/team.h"
#include "compiler/schedule/reproducible/strands.h"
#include "compiler/schedule/reshape_axes.h"
#include "compiler/schedule/variants.h"
#include "format/target/reproducible.h"

namespace isorun::compiler::schedule {
namespace {

using Steps = std::vector<Stage>;

/// The loads of `steps` whose addresses depend on no other load, and on no result of a stage.
Exprs direct_loads(const Steps& steps) {
  Exprs loads = collect(exprs_of(Rows{.stages = steps}), ExprKind::Load);
  const auto is_computed = [](const Expr& e) { return e.contains(ExprKind::Load) || e.contains(ExprKind::Variable); };
  std::erase_if(loads, [&](const Expr& load) { return std::ranges::any_of(load.operands(), is_computed); });
  return loads;
}

class GpuRowsKernel {
 public:
  GpuRowsKernel(const Rows& group, const RowShape& shape, const Target& target, Plan& plan)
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
    if (!shape_.needs_cache) writer_.wait_for_inputs();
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

  /// How many of `count` steps in a row are taken at once, with their loads first.
  int64_t steps_at_once(const Expr& count, bool is_innermost_of_window) const {
    constexpr int64_t kMostTaps = 16;
    if (most_unrolled(writer_.target()) == 1) return 1;
    if (count.as_int().value_or(kMaxExtent) <= (is_innermost_of_window ? kMostTaps : kMostUnrolled))
      return std::max<int64_t>(*count.as_int(), 1);
    // An open length may be far above its hint.
    return estimate(count) >= (count.is_constant() ? 8 : shape_.team >= 64 ? 0 : 2) ? 4 : 1;
  }

  /// Folds `take` over this thread's steps of a stage, which it gets instantiated, a few at a time.
  Exprs walk(const Stage& stage, const ExprMap& at, const Exprs& start,
             FunctionRef<Exprs(const Steps&, const Exprs&)> take) {
    if (stage.inner.empty()) return take({instantiate(stage, at)}, start);
    const bool shares = is_shared(stage);
    const Expr length = shares ? row_vectors(stage) : extents_of(stage.inner).back();
    const Expr count = shares ? trips(stage) : length;
    const int64_t at_once = steps_at_once(count, !shares);
    const int team = shares ? shape_.team : 1;
    Exprs axes(stage.inner.begin(), shares ? stage.inner.begin() : stage.inner.end() - 1);
    const Expr round = writer_.plan().names.axis(ceil_div(count, at_once));
    if (!round.is_constant()) axes.push_back(round);

    const auto some_steps = [&](const ExprMap& where, const Exprs& folded) {
      Steps steps;
      for (int64_t i = 0; i < at_once; ++i) {
        const Expr number = (substitute(round, where) * at_once + i) * team + (shares ? member_ : Expr(0));
        const Expr valid = known_divisor(length) % (team * at_once) == 0 ? boolean(true) : lt(number, length);
        steps.push_back(instantiate(
            stage,
            shares ? place(where, stage.inner, number, row_lanes()) : with(where, {stage.inner.back()}, {number}),
            valid));
      }
      return take(steps, folded);
    };
    return run_in_order(writer_, axes, at, start, shape_.lanes, some_steps,
                        most_unrolled(writer_.target()) / (at_once * (shape_.block.count > 1 ? 2 : 1)));
  }

  /// If a thread's work is short, its loads of weights and of inputs. Done at the start and kept in registers, they
  /// cost one wait for memory in all, and not one in each stage.
  std::pair<Exprs, Exprs> loads_to_hold(const ExprMap& at) {
    constexpr size_t kMostLanes = 96;
    if (needs_strands(group_, writer_.target())) return {};
    const auto is_short = [&](const Stage& stage) {
      const int64_t count = trips(stage).as_int().value_or(0);
      return count > 0 && count <= most_unrolled(writer_.target()) &&
             (stage.inner.size() < 2 || shape_.block.count == 1);
    };
    if (!std::ranges::all_of(group_.stages, is_short)) return {};
    Steps all;
    for (const Stage& stage : group_.stages) {
      walk(stage, at, {}, [&](const Steps& steps, const Exprs&) {
        all.insert(all.end(), steps.begin(), steps.end());
        return Exprs{};
      });
    }
    Exprs weights;
    Exprs inputs;
    for (const Expr& load : direct_loads(all)) (group_.buffers[load.id()].constant ? weights : inputs).push_back(load);
    const size_t most = kMostLanes / shape_.lanes / (shape_.threads > 512 ? 3 : 1);
    if (weights.size() + inputs.size() > most) weights = {};
    if (inputs.size() > most) inputs = {};
    return {weights, inputs};
  }

  void hold(const Exprs& loads) { held_.merge(load_merged(writer_, loads)); }

  Exprs run(const Stage& stage, const ExprMap& at) {
    if (needs_strands(stage, writer_.target())) {
      return shape_.team == 1 ? fold_strands_in_turn(writer_, stage, at, shape_.lanes, boolean(true))
                              : fold_strands_in_team(writer_, stage, at, member_, shape_.spacing());
    }
    const auto take = [&](Steps steps, Exprs folded) {
      for (Stage& step : steps) step = instantiate(step, held_);
      const ExprMap loaded = load_merged(writer_, direct_loads(steps));
      for (const Stage& step : steps) folded = run_step(writer_, instantiate(step, loaded), folded);
      return folded;
    };
    const Exprs init = instantiate(Stage{.init = stage.init}, at).init;
    if (!is_shared(stage)) return walk(stage, at, init, take);
    kernel::Values start = writer_.values(init);
    for (kernel::Value& value : start) value = writer_.ir().splat(value, shape_.lanes);
    const Exprs folded = walk(stage, at, writer_.wrap(start), take);
    if (folded.empty()) return folded;
    return team_.combine(stage.combine, shape_.along ? combine_lanes(writer_, stage.combine, folded) : folded);
  }

  const Rows& group_;
  RowShape shape_;
  Expr units_;
  Writer writer_;
  Expr member_;
  /// Loads that are already done.
  ExprMap held_;
  TeamCombiner team_{writer_, shape_.team, shape_.spacing(), point_lanes()};
};

/// A softmax whose results have 16 bits takes the GPU's own exponential.
void use_native_exp(Rows& group, const Target& target) {
  const auto is_narrow = [](const Stage& stage) {
    return std::ranges::all_of(stage.stores, [](const Store& store) { return is_half(store.value.type()); });
  };
  if (is_reproducible(target) || emulates_all_floats(target) || !std::ranges::all_of(group.stages, is_narrow)) return;
  change_exprs(group, [](const Expr& e) {
    return transform(e, ExprKind::Math, [](const Expr& call) {
      const Expr& x = call.operand(0);
      const bool is_of_softmax = call.id() == static_cast<int64_t>(MathFunction::Exp) && call.type() == DType::F32 &&
                                 x.is(ScalarOp::Sub) && x.operand(1).kind() == ExprKind::Variable;
      return is_of_softmax ? math::native_exp(x) : call;
    });
  });
}

void add_launch(Rows group, const RowShape& shape, const Target& target, Plan& plan) {
  const Exprs contiguous = shape.along ? inner_axes(group) : group.axes;
  if (!contiguous.empty()) pack_constants_along(group, contiguous.back(), plan);
  if (group.stages.size() > 2) use_native_exp(group, target);
  const Rows blocked = in_blocks(group, shape, plan.names);
  GpuRowsKernel(blocked, shape, target, plan).write();
}

/// A shape, and the multiple of the typical sizes that it is for.
struct ScaledShape {
  RowShape shape;
  int64_t scale = 1;

  std::string name() const { return shape.name(); }
};

ScaledShape choose(const Rows& group, int64_t scale, const Target& target) {
  const RowSizes sizes = row_sizes(group, scale);
  return {pays_to_split(group, sizes, target) ? RowShape{.is_split = true} : choose_row_shape(group, sizes, target),
          scale};
}

/// A software device has fewer compute units, and takes too long over each kernel to have variants.
constexpr int kLeastUnits = 16;

/// Dynamic work that is typically small gets a second shape, for when it is large.
Variants<ScaledShape> choose_shapes(const Rows& group, const Target& target) {
  const ScaledShape usual = choose(group, 1, target);
  const Expr work = product(extents_of(group.axes)) * product(extents_of(inner_axes(group)));
  const int64_t typical = row_sizes(group, 1).elements();
  const int64_t large = large_work(target);
  if (typical >= large || work.interval().high < 2 * large || target.compute_units < kLeastUnits) return {{usual}};
  const ScaledShape for_large = choose(group, 8 * large / typical, target);
  if (for_large.name() == usual.name()) return {{usual}};
  return {{usual, lt(work, 2 * large)}, {for_large, ge(work, 2 * large)}};
}

/// Rows of open length that take several passes get a whole group each where they are long.
Variants<ScaledShape> with_long_rows(Variants<ScaledShape> variants, const Rows& group, const Target& target) {
  constexpr int64_t kLongRow = 1024;
  const Expr is_long = ge(product(extents_of(inner_axes(group))), kLongRow);
  ScaledShape wide = variants.back().choice;
  const int team = std::min(target.max_threads, 256);
  if (is_long.is_constant() || group.stages.size() < 3 || !wide.shape.along || wide.shape.is_split ||
      wide.shape.team >= team || is_reproducible(target) || target.compute_units < kLeastUnits)
    return variants;
  wide.shape = {.threads = team, .team = team, .along = true, .lanes = wide.shape.lanes};
  for (Variant<ScaledShape>& variant : variants) variant.applies = variant.applies & !is_long;
  variants.push_back({wide, is_long});
  return variants;
}

void add_variants(const Rows& group, const Variants<ScaledShape>& variants, const Target& target, Plan& plan) {
  for (const auto& [choice, applies] : variants) {
    const size_t first = plan.launches.size();
    if (choice.shape.is_split) {
      for (Rows& part : split_rows(group, row_sizes(group, choice.scale), applies, target, plan)) {
        reshape_axes(part);
        add_launch(part, choose_row_shape(part, row_sizes(part, choice.scale), target), target, plan);
      }
    } else {
      add_launch(group, choice.shape, target, plan);
    }
    plan.idle_unless(first, applies);
  }
}

}  // namespace

Candidates rows_gpu(const Rows& group, const Target& target, size_t most) {
  std::vector<Variants<ScaledShape>> all = {with_long_rows(choose_shapes(group, target), group, target)};
  if (most > 1) {
    const RowShape whole = choose_row_shape(group, row_sizes(group, 1), target);
    const bool is_split = all[0][0].choice.shape.is_split;
    if (is_split && target.loop_budget == 0) all.push_back({{{whole}}});
    if (!is_split && can_split(row_sizes(group, 1), target)) all.push_back({{{{.is_split = true}}}});
    if (!is_split || target.loop_budget == 0) {
      for (const RowShape& shape : other_row_shapes(group, whole, target)) all.push_back({{{shape}}});
    }
  }
  Candidates candidates;
  for (const Variants<ScaledShape>& variants : std::span(all).first(std::min(most, all.size()))) {
    candidates.push_back(
        {name_of(variants), [=, &target](Plan& plan) { add_variants(group, variants, target, plan); }});
  }
  return candidates;
}

}  // namespace isorun::compiler::schedule
