#include "compiler/schedule/reproducible/candidates.h"

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/fixed_order.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/ordered/points.h"
#include "compiler/schedule/reproducible/blocked_weights.h"
#include "compiler/schedule/reproducible/chains.h"
#include "compiler/schedule/reshape_axes.h"
#include "format/target/reproducible.h"

namespace isorun::compiler::schedule {
namespace {

/// False, with the plan as it was, unless the group is a depthwise convolution of one chain. As a fold of the products
/// of two loads it becomes multiply-adds, and they run in order.
bool slide_one_chain(const Contraction& group, const Target& target, Plan& plan) {
  const auto is_load = [](const Expr& e) { return (e.is(ScalarOp::Cast) ? e.operand(0) : e).kind() == ExprKind::Load; };
  if (target.has_workgroups() || !is_load(group.lhs) || !is_load(group.rhs) ||
      product(extents_of(group.inner)).interval().high > kChainLength) {
    return false;
  }
  Rows rows = as_rows(group);
  return sliding_cpu(rows, target, plan);
}

}  // namespace

Candidates list_chained_candidates(Contraction group, const Target& target, size_t most) {
  // The sums of the chains are added to +0. Doing that last gives the same, and hides whether padding followed a -0.
  const ExprMap from_zero{{group.accumulator, group.accumulator + constant(group.accumulator.type(), 0)}};
  group.epilogue = instantiate(std::move(group.epilogue), from_zero);
  if (has_blocked_weights(group)) {
    return {{"weight_only_quantized", [=, &target](Plan& plan) { chain_blocked_weights(group, target, plan); }}};
  }

  reshape_axes(group);
  Candidates found;
  // A tile of emulated multiply-adds would take the driver minutes to compile.
  if (!classify_axes(group).columns.empty() && !emulates_all_floats(target))
    found = (target.has_workgroups() ? gemm_gpu : gemm_cpu)(group, target, most);
  if (found.size() < most) {
    found.push_back({"chains", [=, &target](Plan& plan) {
                       if (!slide_one_chain(group, target, plan)) sum_in_chains(group, target, plan);
                     }});
  }
  return found;
}

void scan_left_to_right(const Scan& group, const Target& target, Plan& plan) {
  const Stage& stage = group.stage;
  const Expr length = extents_of(stage.inner)[0];
  const int64_t most = trips_per_launch(target);
  // A row that is too long for one launch keeps its fold in memory from round to round.
  std::optional<Tuples> kept;
  if (length.interval().high > most) kept.emplace(plan, stage.init, product(extents_of(group.axes)));
  const Expr first = kept ? launch_round() * most : Expr(0);

  const auto scan_row = [&](Writer& writer, const Point& point) {
    const Expr row = substitute(linearize(group.axes, extents_of(group.axes)), point.at);
    Exprs start = instantiate(stage, point.at).init;
    for (size_t i = 0; kept && i < start.size(); ++i)
      start[i] = select(gt(first, 0), kept->load(writer, row, gt(first, 0))[i], start[i]);
    const auto step = [&](const Expr& i, const Exprs& folded) {
      const ExprMap at = with(point.at, stage.inner, {first + i});
      Exprs next = writer.compute(apply_combiner(stage.combine, folded, instantiate(stage, at, point.valid).values));
      writer.store(instantiate(stage, with(at, stage.results, next), point.valid).stores);
      return next;
    };
    const Exprs last = writer.fold(kept ? min(length - first, most) : length, start, point.lanes, step);
    if (kept) kept->store(writer, row, last);
  };
  for_each_point({group.buffers, group.axes, stage.inner, stage.stores}, target, plan, "scan", scan_row);
  if (kept) plan.launches.back().rounds = ceil_div(length, most);
}

}  // namespace isorun::compiler::schedule
