// Products of floats with blocked weights on CPUs. The weights stay narrow, in one layout for any number of rows.
//
// Where the inputs may be rounded to 8 bits, all is done in integers. Otherwise a few rows stream the weights from
// memory and convert them in registers, and more rows go to the general generator, whose tasks expand a panel at a
// time.
#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/contract.h"
#include "compiler/schedule/cpu/rounded_inputs.h"
#include "compiler/schedule/cpu/weight_panels.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

/// Up to here, converting the weights again for each row costs less than expanding them.
constexpr int kMostStreamedRows = 3;
constexpr int64_t kLeastWeights = 1 << 12;
constexpr int64_t kLeastBlock = 2;

/// Adds a launch that writes each row's inputs as F32, in whole runs, and gives their buffer.
int widen_inputs(const Contraction& group, const PackedWeights& weights, const RowBlocks& blocks, const Expr& applies,
                 const Target& target, Plan& plan) {
  const int64_t length = weights.runs() * weights.run();
  const int inputs = plan.add_temporary(DType::F32, select(applies, blocks.all_rows() * length, 0));
  Writer writer(plan, target, "stream_inputs", blocks.count());
  const RowBlocks::Block block = blocks.find(writer, writer.group_id());
  blocks.for_each_row(writer, block, [&](const Expr& row, const ExprMap& at_row) {
    vector_loop(writer, length, natural_lanes(target), [&](const VectorTrip& trip) {
      const Expr element = substitute(group.lhs, with_flat(at_row, group.inner, trip.position));
      writer.store(inputs, (block.first + row) * length + trip.position,
                   cast(DType::F32, predicated(element, lt(trip.position, weights.source().k()))));
    });
  });
  writer.finish();
  return inputs;
}

void add_run(const PanelWork& work, int inputs, const Expr& run) {
  Writer& writer = work.writer;
  const PackedWeights& weights = work.weights;
  const Expr step = run * weights.run();
  const Expr first_input = work.rows.first * weights.runs() * weights.run() + step;
  // Vectors go side by side, which shares the inputs' broadcasts. Two chains for each hide the latency of a
  // multiply-add.
  std::vector<std::vector<Exprs>> words;
  for (int vector = 0; vector < kPanelVectors; ++vector) words.push_back(work.load_words(vector, run));
  for (int first = 0; first < weights.run(); first += weights.steady_places()) {
    std::vector<PackedWeights::Scaled> parts;
    for (int vector = 0; vector < kPanelVectors; ++vector)
      parts.push_back(
          weights.as_floats(words[vector], first, weights.parameters(work.column(vector), step + first), true));
    Exprs sums(size_t{2} * kPanelVectors, constant(DType::F32, 0));
    for (int i = 0; i < weights.steady_places(); ++i) {
      const Expr input = writer.load(inputs, first_input + first + i);
      for (int vector = 0; vector < kPanelVectors; ++vector) {
        Expr& sum = sums[2 * vector + i % 2];
        sum = mul_add(parts[vector].values[i], input, sum);
      }
      sums = writer.compute(sums);
    }
    for (int vector = 0; vector < kPanelVectors; ++vector) {
      const Expr address = work.sum_address(0, vector);
      writer.store(
          work.sums, address,
          mul_add(sums[2 * vector] + sums[2 * vector + 1], parts[vector].scale, writer.load(work.sums, address)));
    }
  }
}

void generate_narrow(Contraction group, const Target& target, Plan& plan) {
  WeightMatrix found = find_weight_matrix(group, kLeastBlock, plan.names).value();
  const int integer_lanes = group.hints.may_round_to_int8 ? rounded_product_lanes(found, target) : 0;
  const int lanes = integer_lanes > 0 ? integer_lanes : natural_lanes(target);
  const PackedWeights weights(std::move(found), {.panel = kPanelVectors * lanes, .parts = 4}, plan);
  if (integer_lanes > 0) return multiply_rounded_inputs(group, weights, target, plan);

  const ContractAxes& axes = weights.source().axes;
  const Expr streams =
      le(product(extents_of(axes.rows)), kMostStreamedRows) | boolean(!weights.source().chosen.is_constant());
  if (!streams.is_false()) {
    const RowBlocks blocks(axes, 1);
    const int inputs = widen_inputs(group, weights, blocks, streams, target, plan);
    plan.launches.back().run_only_if(streams);
    multiply_panels(group, weights, blocks, format("stream_{}bit", weights.format().bits), target, plan,
                    [&](const PanelWork& work, const Expr& run) { add_run(work, inputs, run); });
    plan.launches.back().run_only_if(streams);
  }
  if (streams.is_true()) return;
  group.buffers = plan.buffers;
  group.rhs =
      weights.at(linearize(axes.columns, extents_of(axes.columns)), linearize(group.inner, extents_of(group.inner)));
  contract_expanding(group, target, plan);
  plan.launches.back().run_only_if(!streams);
}

}  // namespace

Candidates narrow_weights_cpu(const Contraction& group, const Target& target, size_t /*most*/) {
  FreshNames names(FreshNames::Scope::Trial);
  const auto found = find_weight_matrix(group, kLeastBlock, names);
  if (!found || found->columns() < kPanelVectors * natural_lanes(target) ||
      found->k() * found->columns() < kLeastWeights)
    return {};
  return {{"weight_only_quantized", [=, &target](Plan& plan) {
             Contraction spread = group;
             spread_constants(spread, plan);
             generate_narrow(std::move(spread), target, plan);
           }}};
}

}  // namespace isorun::compiler::schedule
