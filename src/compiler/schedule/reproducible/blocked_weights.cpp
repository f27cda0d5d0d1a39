#include "compiler/schedule/reproducible/blocked_weights.h"

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/contract.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/ordered/points.h"
#include "compiler/schedule/packed_weights.h"
#include "compiler/schedule/reproducible/chains.h"
#include "compiler/schedule/vector_loop.h"
#include "format/target/reproducible.h"

namespace isorun::compiler::schedule {
namespace {

/// `weight`, from PackedWeights, with the roundings that the model's `element` has and that one is spared: that of the
/// product before an offset, and the last casts.
Expr round_as(const Expr& element, const Expr& weight, bool has_offset) {
  if (element.is(ScalarOp::Cast) && is_float(operand_type(element)))
    return cast(element.type(), round_as(element.operand(0), weight, has_offset));
  return has_offset ? weight.operand(0) * weight.operand(1) + weight.operand(2) : weight;
}

/// Adds a launch that writes the second operand to a temporary unless `is_idle`, and a tiled product with that.
/// False, with the plan as it was, if no tiling suits it.
bool expand_and_multiply(Contraction group, const Exprs& columns, const Expr& is_idle, const Target& target,
                         Plan& plan) {
  Exprs axes = group.inner;
  axes.insert(axes.end(), columns.begin(), columns.end());
  const Expr address = linearize(axes, extents_of(axes));
  const Store expansion{static_cast<int>(plan.buffers.size()), address, group.rhs};
  group.buffers.push_back({group.rhs.type(), product(extents_of(axes))});
  group.rhs = load(expansion.buffer, group.rhs.type(), {&address, 1});
  const Candidates tilings = gemm_gpu(group, target, 1);
  if (tilings.empty()) return false;

  const size_t first = plan.launches.size();
  plan.add_temporary(group.rhs.type(), select(is_idle, 0, group.buffers.back().elements));
  for_each_point({.buffers = plan.buffers, .axes = axes}, target, plan, "expand_weights",
                 [&](Writer& writer, const Point& point) { writer.store(instantiate(Stores{expansion}, point.at)); });
  tilings[0].generate(plan);
  plan.idle_unless(first, !is_idle);
  return true;
}

}  // namespace

bool has_blocked_weights(const Contraction& group) {
  FreshNames names(FreshNames::Scope::Trial);
  return find_weight_matrix(group, kLeastGpuBlock, names).has_value();
}

void chain_blocked_weights(Contraction group, const Target& target, Plan& plan) {
  // Up to here, expanding the weights again for each row costs least.
  const int most_streamed_rows = target.has_workgroups() ? 16 : 4;
  const WeightMatrix source = find_weight_matrix(group, kLeastGpuBlock, plan.names).value();
  const ContractAxes& axes = source.axes;
  // PackedWeights moves a zero point along with the codes, which could round one that is no whole number.
  if (source.weights.has_whole_zero) {
    const int panel =
        target.has_workgroups() ? 32 : std::max(choose_lanes(source.columns(), target, 4), natural_lanes(target));
    const PackedWeights weights(source, {.panel = panel, .parts = 1}, plan);
    const Expr column = weights.first_column() + linearize(axes.columns, extents_of(axes.columns));
    group.rhs = round_as(group.rhs, weights.at(column, linearize(group.inner, extents_of(group.inner))),
                         source.weights.offset.defined());
    group.buffers = plan.buffers;
  }

  Expr streams = le(product(extents_of(axes.rows)), most_streamed_rows) |
                 boolean(!source.chosen.is_constant() || emulates_all_floats(target));
  if (!streams.is_true() && !target.has_workgroups()) {
    contract_expanding(group, target, plan);
    plan.launches.back().run_only_if(!streams);
  } else if (!streams.is_true() && !expand_and_multiply(group, axes.columns, streams, target, plan)) {
    streams = boolean(true);
  }
  if (streams.is_false()) return;

  const size_t first = plan.launches.size();
  const size_t first_temporary = plan.buffers.size();
  sum_in_chains(group, target, plan, false);
  plan.idle_unless(first, streams);
  for (Buffer& buffer : std::span(plan.buffers).subspan(first_temporary))
    buffer.elements = select(streams, buffer.elements, 0);
}

}  // namespace isorun::compiler::schedule
