#include "compiler/schedule/gpu/stream_prologue.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/gpu/team.h"
#include "format/target/reproducible.h"

namespace isorun::compiler::schedule {
namespace {

/// Each group repeats the producer's work, so there must be little of it.
bool is_short(const Rows& producer, const Expr& groups) {
  constexpr int64_t kMostGroups = 1024;
  constexpr int64_t kMostBytes = 64 << 10;
  constexpr int kMostOperations = 32;
  const Exprs exprs = exprs_of(producer);
  int64_t bytes = 0;
  for (const Expr& load : collect(exprs, ExprKind::Load)) {
    if (load.position()[0].contains(ExprKind::Load)) return false;
    bytes += byte_size(load.type());
  }
  const int64_t length = product(extents_of(inner_axes(producer))).as_int().value_or(kMostBytes);
  return estimate(groups) <= kMostGroups && bytes * length <= kMostBytes && operation_count(exprs) <= kMostOperations;
}

/// The stages of a producer at its first point, along `k`, if all but the last fold, and that stores the row in order.
std::optional<std::vector<Stage>> stages_along(const Rows& producer, const Expr& k) {
  const Exprs inner = inner_axes(producer);
  if (inner.empty() || product(extents_of(inner)) != k.extent()) return std::nullopt;
  const ExprMap at = with_flat(with_flat({}, producer.axes, 0), inner, k);
  std::vector<Stage> stages;
  for (const Stage& stage : producer.stages) stages.push_back(instantiate(stage, at));
  const auto folds = [](const Stage& stage) { return stage.stores.empty() && !stage.inner.empty(); };
  const Stage& last = stages.back();
  if (!std::all_of(stages.begin(), stages.end() - 1, folds) || !last.values.empty() || last.stores[0].address != k ||
      !last.stores[0].condition.is_true())
    return std::nullopt;
  return stages;
}

}  // namespace

StreamPrologue::StreamPrologue(const Contraction& group, const ContractAxes& axes, DType type, int width,
                               bool has_one_row, const Expr& groups, const Target& target, Plan& plan)
    : inputs_(as_operand(group.lhs, type, axes.rows, group.inner, target, plan.names)) {
  inputs_.width = std::exchange(inputs_.is_k_major, true) ? std::min(inputs_.width, width) : 1;
  const Chain* chain = plan.neighbours.chain;
  if (chain == nullptr || !chain->producer || !has_one_row || !axes.batch.empty() || inputs_.k.is_constant() ||
      emulates_all_floats(target) || !is_short(*chain->producer, groups) ||
      product(extents_of(chain->producer->axes)) != product(extents_of(axes.rows)))
    return;
  const Expr row = substitute(inputs_.value, with({}, {inputs_.mn}, {0}));
  const Expr read = plan.load(chain->operand, inputs_.k);
  const auto stages = stages_along(*chain->producer, inputs_.k);
  if (!stages || collect(row, ExprKind::Load) != Exprs{read}) return;
  takes_producer_ = true;
  inputs_.value = substitute(row, {{read, stages->back().stores[0].value}});
  folds_.assign(stages->begin(), stages->end() - 1);
}

std::vector<Stage> StreamPrologue::steps_of(Writer& writer, const Stage& stage) const {
  const int64_t length = estimate(inputs_.k.extent());
  std::vector<Stage> steps;
  for (int64_t first = 0; first < length; first += int64_t{writer.ir().kernel().threads} * inputs_.width) {
    const Expr k = first + writer.thread_id() * inputs_.width;
    steps.push_back(instantiate(stage, {{inputs_.k, k + lane_axis(inputs_.width)}}, lt(k, length)));
  }
  return steps;
}

std::vector<Stage> StreamPrologue::steps(Writer& writer) const {
  std::vector<Stage> all;
  for (const Stage& stage : folds_) std::ranges::move(steps_of(writer, stage), std::back_inserter(all));
  return all;
}

ExprMap StreamPrologue::fold(Writer& writer, const ExprMap& held) const {
  TeamCombiner team(writer, writer.ir().kernel().threads, 1, 1);
  ExprMap results;
  for (const Stage& stage : folds_) {
    kernel::Values start = writer.values(instantiate(Stage{.init = stage.init}, results).init);
    for (kernel::Value& value : start) value = writer.ir().splat(value, inputs_.width);
    Exprs folded = writer.wrap(start);
    for (const Stage& step : steps_of(writer, stage))
      folded = run_step(writer, instantiate(instantiate(step, held), results), folded);
    results = with(std::move(results), stage.results,
                   team.combine(stage.combine, combine_lanes(writer, stage.combine, folded)));
  }
  return results;
}

}  // namespace isorun::compiler::schedule
