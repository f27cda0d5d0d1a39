// Products of floats with blocked weights on GPUs. The weights stay narrow, in one layout for any number of rows.
//
// A few rows stream them. More go to the general generator, which expands each tile in registers on its way to the
// matrix unit. For many rows, a launch expands them once into a temporary, which costs less than doing so for each
// tile.
#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/gpu/matrix_vector.h"

namespace isorun::compiler::schedule {
namespace {

/// Adds a launch that writes the weights to `buffer`, a column after another, with their padding along K.
void add_expansion(const PackedWeights& weights, int buffer, const Target& target, Plan& plan) {
  const DType type = plan.buffers[buffer].type;
  const int lanes = 16 / byte_size(type);
  const int threads = std::min(target.max_threads, 256);
  // Threads read in the order of the layout, and each takes its place in several chunks.
  constexpr int kChunks = 4;
  const int chunk = kGpuWeightLayout.runs_together * weights.run();
  const int64_t length = weights.runs() * weights.run();
  const Exprs shape = {divide_up(weights.source().columns(), kGpuWeightLayout.panel),
                       divide_up(length / chunk, kChunks), kGpuWeightLayout.panel, chunk / lanes};
  Writer writer(plan, target, "expand_weights", ceil_div(product(shape), threads), threads);
  const Expr number = writer.group_id() * threads + writer.thread_id();
  const Exprs place = writer.compute_position(min(number, product(shape) - 1), shape);
  const Expr column = place[0] * kGpuWeightLayout.panel + place[2];
  Stores stores;
  for (int i = 0; i < kChunks; ++i) {
    const Expr first = (place[1] * kChunks + i) * chunk + place[3] * lanes;
    const Expr exists = lt(number, product(shape)) & lt(first, length) & lt(column, weights.source().columns());
    const Expr value =
        writer.compute({predicated(cast(type, weights.at(column, first + lane_axis(lanes))), exists)})[0];
    stores.push_back({buffer, column * length + first + lane_axis(lanes), value, exists});
  }
  writer.wait_for_inputs();
  writer.store(stores);
  writer.finish();
}

void generate_narrow_gpu(Contraction group, const Target& target, Plan& plan) {
  constexpr int kMostTiledRows = 128;
  const PackedWeights weights(find_weight_matrix(group, kLeastGpuBlock, plan.names).value(), kGpuWeightLayout, plan);
  const WeightMatrix& source = weights.source();
  const ContractAxes& axes = source.axes;
  // Weights are rounded to 16 bits only where the inputs are.
  const DType type = half_type_of(group.lhs, group.lhs);
  const Expr rows = product(extents_of(axes.rows));
  const Expr streams = le(rows, most_streamed_rows(type, target)) | boolean(!source.chosen.is_constant());
  add_matrix_vector(group, axes, *packed_runs(weights), type, streams, target, plan);

  const Expr column = linearize(axes.columns, extents_of(axes.columns));
  const Expr step = linearize(group.inner, extents_of(group.inner));
  const auto add_gemm = [&](size_t first_launch, const Expr& rhs, const Interval& wanted, const Expr& applies) {
    group.buffers = plan.buffers;
    group.rhs = rhs;
    gemm_gpu_as_given(group, wanted, applies, target, plan);
    plan.idle_unless(first_launch, applies);
  };
  const Expr expands = !streams & gt(rows, kMostTiledRows);
  if (const Expr applies = !streams & !expands; !applies.is_false())
    add_gemm(plan.launches.size(), cast(type, weights.at(column, step)),
             {.low = kMostTiledRows / 2, .high = kMostTiledRows / 2}, applies);
  if (expands.is_false()) return;

  const size_t first_launch = plan.launches.size();
  const int64_t length = weights.runs() * weights.run();
  const int expanded = plan.add_temporary(type, select(expands, source.columns() * length, 0));
  add_expansion(weights, expanded, target, plan);
  add_gemm(first_launch, plan.load(expanded, column * length + step), {.low = kMostTiledRows + 1}, expands);
}

}  // namespace

Candidates narrow_weights_gpu(const Contraction& group, const Target& target, size_t /*most*/) {
  FreshNames names(FreshNames::Scope::Trial);
  const auto found = find_weight_matrix(group, kLeastGpuBlock, names);
  if (!found || found->columns() < kGpuWeightLayout.panel || found->k() < kLeastGpuBlock) return {};
  return {{"weight_only_quantized", [=, &target](Plan& plan) { generate_narrow_gpu(group, target, plan); }}};
}

}  // namespace isorun::compiler::schedule
