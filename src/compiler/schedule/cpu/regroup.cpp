#include "compiler/schedule/cpu/regroup.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/axis_splits.h"
#include "compiler/ir/math/functions.h"
#include "compiler/schedule/cpu/shuffles.h"
#include "compiler/schedule/stages.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {

int absorb_short_axis(Rows& group, const Target& target) {
  constexpr int64_t kLongest = 6;
  if (group.axes.size() < 2 || !inner_axes(group).empty() || !has_shuffles(target)) return 1;
  const Expr low = group.axes.back();
  const Expr high = group.axes.end()[-2];
  const int64_t period = low.extent().as_int().value_or(kMaxExtent);
  if (period > std::min<int64_t>(kLongest, natural_lanes(target) - 1)) return 1;
  // The stores must join up, and a gather is better done a row at a time.
  const auto joins_up = [&](const Store& store) {
    return substitute(store.address, {{high, 0}, {low, high * period + low}}) == store.address;
  };
  const auto gathers = [&](const Expr& load) { return !split_affine(load.position()[0], high); };
  if (!std::ranges::all_of(group.stages,
                           [&](const Stage& stage) { return std::ranges::all_of(stage.stores, joins_up); }) ||
      std::ranges::any_of(collect(exprs_of(group), ExprKind::Load), gathers)) {
    return 1;
  }
  group.axes.pop_back();
  const Expr both = group.axes.back() = axis(high.id(), high.extent() * period);
  change_exprs(group, [&](const Expr& e) {
    return substitute(e, {{high, floor_div(both, period)}, {low, floor_mod(both, period)}});
  });
  return static_cast<int>(period);
}

void split_at_open_periods(Rows& group, Plan& plan) {
  const auto is_open = [](const Expr&, const Expr& period) { return !period.is_constant(); };
  while (inner_axes(group).empty()) {
    const ExprMap split = split_divided_axis(exprs_of(group), group.axes, plan.names, is_open);
    if (split.empty()) return;
    change_exprs(group, [&](const Expr& e) { return substitute(e, split); });
  }
}

void jam_neighbours(Rows& group, int copies, Plan& plan) {
  const Expr old = group.axes.end()[-2];
  const Expr bundle = plan.names.axis(ceil_div(old.extent(), copies));
  std::vector<Stage> jammed;
  for (const Stage& stage : group.stages) {
    jammed.push_back({.inner = stage.inner, .combine = repeat_combiner(stage.combine, copies)});
  }
  for (int copy = 0; copy < copies; ++copy) {
    // Past the end the last point is taken again, and stores the same.
    ExprMap at{{old, min(bundle * copies + copy, old.extent() - 1)}};
    for (size_t i = 0; i < jammed.size(); ++i) {
      const Stage own = instantiate(group.stages[i], at);
      std::ranges::copy(own.values, std::back_inserter(jammed[i].values));
      std::ranges::copy(own.init, std::back_inserter(jammed[i].init));
      std::ranges::copy(own.stores, std::back_inserter(jammed[i].stores));
      for (const Expr& result : own.results)
        at[result] = jammed[i].results.emplace_back(plan.names.variable(result.type()));
    }
  }
  group.stages = std::move(jammed);
  group.axes.end()[-2] = bundle;
  std::erase_if(group.axes, [](const Expr& axis) { return axis.is_constant(); });
}

Expr find_shortcut(const Rows& group) {
  constexpr int kLeastSaving = 4;
  if (!inner_axes(group).empty()) return {};
  const auto cost = [](Exprs exprs) {
    for (Expr& e : exprs) e = math::expand_math(e);
    return operation_count(exprs);
  };
  for (const Expr& e : collect(exprs_of(group), ExprKind::Scalar)) {
    if (!e.is(ScalarOp::Select)) continue;
    const Expr& test = e.operand(0);
    if (test.contains(ExprKind::Axis) || test.contains(ExprKind::Variable) || e.is_host_value()) continue;
    Exprs shortened = exprs_of(group);
    for (Expr& part : shortened) part = substitute(part, {{test, boolean(true)}});
    if (cost(shortened) * kLeastSaving < cost(exprs_of(group))) return test;
  }
  return {};
}

}  // namespace isorun::compiler::schedule
