#include "compiler/schedule/gpu/split_rows.h"

#include <algorithm>
#include <bit>

#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::schedule {
namespace {

/// From the longest stride in `address` to the shortest, after those that it ignores.
Exprs by_stride(Exprs axes, const Expr& address) {
  std::erase_if(axes, [](const Expr& axis) { return axis.is_constant(); });
  sort_by_stride(axes, address);
  return axes;
}

class RowSplitter {
 public:
  RowSplitter(Rows group, const RowSizes& sizes, const Expr& applies, const Target& target, Plan& plan)
      : group_(std::move(group)), sizes_(sizes), applies_(applies), target_(target), plan_(plan) {}

  std::vector<Rows> run() {
    while (!group_.stages.empty()) {
      const Stage stage = take_stage();
      if (!stage.stores.empty()) {
        const Exprs axes = by_stride(joined(group_.axes, stage.inner), stage.stores[0].address);
        parts_.push_back({.axes = axes, .stages = {{.stores = stage.stores}}});
      }
      if (!stage.values.empty()) join_parts(stage.inner.empty() ? std::vector{stage} : fold_parts(stage));
    }
    for (Rows& part : parts_) part.buffers = plan_.buffers;
    return std::move(parts_);
  }

 private:
  Stage take_stage() {
    Stage stage = std::move(group_.stages.front());
    group_.stages.erase(group_.stages.begin());
    return stage;
  }

  /// Stores `value` at each point of `axes`, and gives its Load.
  Expr keep(const Expr& value, const Exprs& axes, Stores& stores) {
    const Exprs shape = extents_of(axes);
    const int buffer = plan_.add_temporary(value.type(), select(applies_, product(shape), 0));
    stores.push_back({buffer, linearize(axes, shape), value});
    return plan_.load(buffer, stores.back().address);
  }

  /// The centre, if the next stage sums the squared distances from it of the values that `sum` adds up.
  Expr centre_of_squares(const Stage& sum) const {
    const auto is_plain_sum = [](const Stage& stage) {
      return stage.values.size() == 1 && stage.stores.empty() && !stage.inner.empty() &&
             is_float(stage.values[0].type()) && stage.combine == combiner_of(ScalarOp::Add, stage.values[0].type());
    };
    if (group_.stages.empty() || !is_plain_sum(sum) || !is_plain_sum(group_.stages[0])) return {};
    const Expr& square = group_.stages[0].values[0];
    if (!square.is(ScalarOp::Mul) || square.operand(0) != square.operand(1)) return {};
    const Expr& distance = square.operand(0);
    const bool matches = distance.is(ScalarOp::Sub) && distance.operand(0) == sum.values[0] &&
                         distance.operand(1) == sum.results[0] / cast(square.type(), product(extents_of(sum.inner)));
    return matches ? distance.operand(1) : Expr();
  }

  /// Adds the group that folds parts of the rows, and gives the stages that fold its results. A variance is found in
  /// the pass of its mean, from each part's own mean and variance.
  std::vector<Stage> fold_parts(const Stage& stage) {
    const Expr load = main_load(plan_.buffers, stage);
    const Expr address = load.defined() ? load.position()[0] : Expr(0);
    Exprs inner = by_stride(stage.inner, address);
    // The axes of a row whose places become points: short ones that lie inside the points in memory, as the channels
    // of a group do, and those outside the axis that is cut.
    Exprs lifted;
    constexpr int64_t kShortRun = 64;
    while (inner.size() > 1 && !group_.axes.empty() &&
           typical_stride(address, inner.back()) < typical_stride(address, group_.axes.back()) &&
           product(extents_of(appended(lifted, inner.back()))).interval().high <= kShortRun) {
      lifted.push_back(inner.back());
      inner.pop_back();
    }
    int64_t length = part_length(typical_stride(address, inner.back()) <= 1);
    size_t cut = inner.size() - 1;
    for (; cut > 0 && inner[cut].extent().interval().high <= length / 2; --cut)
      length /= inner[cut].extent().interval().high;

    const Expr whole = inner[cut];
    const Expr part = plan_.names.axis(ceil_div(whole.extent(), length));
    inner[cut] = plan_.names.axis(length);
    const Expr place = part * length + inner[cut];
    const bool divides = known_divisor(whole.extent()) % length == 0;
    const auto first_kept = inner.begin() + static_cast<ptrdiff_t>(cut);
    const Expr cut_address = substitute(address, {{whole, place}});
    lifted = by_stride(joined(appended({inner.begin(), first_kept}, part), lifted), cut_address);
    const Exprs axes = by_stride(joined(group_.axes, lifted), cut_address);

    Rows partial{.axes = axes};
    Stage stores;
    const auto fold_in_parts = [&](Stage fold) {
      fold.stores = {};
      fold.inner = {first_kept, inner.end()};
      partial.stages.push_back(
          instantiate(fold, {{whole, place}}, divides ? boolean(true) : lt(place, whole.extent())));
      fold.inner = lifted;
      for (size_t i = 0; i < fold.results.size(); ++i) fold.values[i] = keep(fold.results[i], axes, stores.stores);
      return fold;
    };
    std::vector<Stage> totals = {fold_in_parts(stage)};
    if (const Expr centre = centre_of_squares(stage); centre.defined()) {
      const Expr count = cast(centre.type(), part_of(whole.extent(), part * length, length) *
                                                 product(extents_of(Exprs(first_kept + 1, inner.end()))));
      Stage& squares =
          totals.emplace_back(fold_in_parts(instantiate(take_stage(), {{centre, stage.results[0] / count}})));
      const Expr distance = totals[0].values[0] / count - centre;
      squares.values[0] = squares.values[0] + count * distance * distance;
    }
    partial.stages.push_back(stores);
    parts_.push_back(std::move(partial));
    return totals;
  }

  /// The steps of a part: few enough to fill the device, and enough to leave little for the next launch.
  int64_t part_length(bool is_contiguous) const {
    const int64_t share = sizes_.elements() / (int64_t{is_contiguous ? 4 : 2048} * target_.compute_units);
    const auto length = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(share)));
    if (is_contiguous) return std::clamp<int64_t>(length, 2048, 16384);
    constexpr int64_t kMostParts = 2048;
    const auto least = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(sizes_.steps / kMostParts)));
    return std::max(std::clamp<int64_t>(length, 32, 256), std::min<int64_t>(least, 4096));
  }

  /// Adds the group that finishes folds. What later stages compute from their results alone is computed there, once.
  void join_parts(std::vector<Stage> totals) {
    Exprs results;
    for (const Stage& total : totals) results = joined(results, total.results);
    Stage finish;
    if (!group_.stages.empty() && group_.stages.front().values.empty() && group_.stages.front().inner.empty())
      finish = take_stage();
    ExprMap kept;
    visit(exprs_of(group_), [&](const Expr& e) {
      if (!e.contains(ExprKind::Variable)) return false;
      const auto is_result = [&](const Expr& variable) { return std::ranges::count(results, variable) > 0; };
      const bool is_known = !e.contains(ExprKind::Axis) && !e.contains(ExprKind::Load) &&
                            (is_float(e.type()) || e.kind() == ExprKind::Variable) &&
                            std::ranges::all_of(collect(e, ExprKind::Variable), is_result);
      if (is_known) kept[e] = keep(e, group_.axes, finish.stores);
      return !is_known;
    });
    for (Stage& stage : group_.stages) stage = instantiate(stage, kept);
    totals.push_back(finish);
    parts_.push_back({.axes = group_.axes, .stages = totals});
  }

  /// What is still to be done.
  Rows group_;
  RowSizes sizes_;
  Expr applies_;
  const Target& target_;
  Plan& plan_;
  std::vector<Rows> parts_;
};

}  // namespace

std::vector<Rows> split_rows(Rows group, const RowSizes& sizes, const Expr& applies, const Target& target, Plan& plan) {
  return RowSplitter(std::move(group), sizes, applies, target, plan).run();
}

}  // namespace isorun::compiler::schedule
