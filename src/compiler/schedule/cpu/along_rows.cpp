// Softmax, norms and other folds of contiguous rows on CPUs, with the lanes along the row.
#include <algorithm>
#include <bit>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/rows.h"
#include "compiler/schedule/cpu/shuffles.h"
#include "compiler/schedule/cpu/units.h"
#include "compiler/schedule/reproducible/strands.h"
#include "compiler/schedule/stages.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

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

int lanes_along_rows(const Rows& group, const Target& target) {
  // Without registers for masks, LLVM packs those of several vectors to combine them, which costs more than it saves.
  const auto chooses = [](const Stage& stage) {
    return !stage.combine.empty() && stage.combine[0].is(ScalarOp::Select);
  };
  const bool packs_masks =
      has_shuffles(target) && target.vector_bytes < 64 && std::ranges::any_of(group.stages, chooses);
  const int registers = packs_masks ? 1 : registers_for(group);
  // A masked vector whose length is a power of two is quicker to fold than a shorter one.
  const int lanes = choose_lanes(inner_axes(group).back().extent(), target, registers);
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(lanes)));
}

/// Each stage must wait for the fold before it, so short rows go through it several at a time.
class AlongRows {
 public:
  AlongRows(const Rows& group, const Target& target)
      : group_(group),
        target_(target),
        axes_(group.axes.empty() ? Exprs{0} : group.axes),
        inner_(inner_axes(group)),
        length_(product(extents_of(inner_))),
        lanes_(lanes_along_rows(group, target)),
        points_(points_per_task(group, target)),
        most_together_(waits() && !group.axes.empty() ? std::min(points_, kMostRows) : 1),
        together_(select(le(length_, kShortRow), most_together_, 1)) {}

  void write(Plan& plan) const {
    Exprs shape = extents_of(axes_);
    shape.back() = ceil_div(shape.back(), together_);
    for_each_unit(plan, target_, {"rows", shape, divide_up(points_, estimate(together_))},
                  [&](Writer& writer, const Exprs& unit) { write_unit(writer, unit); });
  }

 private:
  static constexpr int64_t kMostRows = 8;
  static constexpr int64_t kShortRow = 1024;

  bool waits() const {
    return std::ranges::count_if(group_.stages, [](const Stage& stage) { return !stage.inner.empty(); }) > 1;
  }

  /// Where values of `type` can wait for the last stage: in the row that it stores, or else in scratch.
  Expr place_to_keep(Writer& writer, DType type, const Expr& first_row) const {
    const Store& row = group_.stages.back().stores[0];
    if (row.condition.is_true() && row.value.type() == type) return writer.load(row.buffer, row.address);
    if (!length_.is_constant() || estimate(length_) > 16 * kShortRow) return {};
    return writer.load(writer.add_memory(kernel::Space::Shared, type, estimate(together_ * length_)),
                       (axes_.back() - first_row) * length_ + linearize(inner_, extents_of(inner_)));
  }

  void write_unit(Writer& writer, const Exprs& unit) const {
    const Expr first = unit.back() * together_;
    const bool is_alone = together_.as_int() == 1;
    const Expr count = is_alone ? together_ : min(extents_of(axes_).back() - first, together_);
    std::vector<Stage> stages = group_.stages;
    keep_functions(stages, [&](DType type) { return place_to_keep(writer, type, first); });
    ExprMap at = with({}, axes_, unit);
    // The results of earlier stages, and the memories in which they wait.
    std::vector<std::pair<Expr, int>> waiting;
    for (const Stage& stage : stages) {
      const size_t earlier = waiting.size();
      for (const Expr& result : is_alone ? Exprs{} : stage.results)
        waiting.emplace_back(result, writer.add_memory(kernel::Space::Shared, result.type(), most_together_));
      writer.loop(count, [&](const Expr& i) {
        at = with(std::move(at), {axes_.back()}, {first + i});
        for (const auto& [result, memory] : std::span(waiting).first(earlier))
          at[result] = cast(result.type(), writer.compute({writer.load(memory, i)})[0]);
        const Exprs results = stage.inner.empty() ? run_step(writer, instantiate(stage, at), stage.init)
                                                  : fold_along(writer, stage, at, lanes_);
        at = with(std::move(at), stage.results, results);
        for (const auto& [result, memory] : std::span(waiting).subspan(earlier)) writer.store(memory, i, at[result]);
      });
    }
  }

  const Rows& group_;
  const Target& target_;
  Exprs axes_;
  Exprs inner_;
  Expr length_;
  int lanes_;
  int64_t points_;
  /// The rows in a unit: at most, and as a host value.
  int64_t most_together_;
  Expr together_;
};

}  // namespace

void along_rows(Rows group, const Target& target, Plan& plan) {
  pack_constants_along(group, inner_axes(group).back(), plan);
  AlongRows(group, target).write(plan);
}

}  // namespace isorun::compiler::schedule
