// Products of floats with blocked weights on GPUs. The weights stay narrow, in one layout for any number of rows.
//
// A few rows stream them. More go to the general generator, which expands each tile in registers on its way to the
// matrix unit. For many rows, a launch expands them once into a temporary, which costs less than doing so for each
// tile.
#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/gpu/matrix_vector.h"

namespace isorun::compiler::schedule {
namespace {

/// Adds a launch that writes `count` columns of weights from `first` on to `buffer`, one after another, with their
/// padding along K.
void add_expansion(const PackedWeights& weights, const Expr& first, int64_t count, int buffer, const Target& target,
                   Plan& plan) {
  const DType type = plan.buffers[buffer].type;
  const int lanes = 16 / byte_size(type);
  const int threads = std::min(target.max_threads, 256);
  // Threads read in the order of the layout, and each takes its place in several chunks.
  constexpr int kChunks = 4;
  const int chunk = kGpuWeightLayout.runs_together * weights.run();
  const int64_t length = weights.runs() * weights.run();
  const Exprs shape = {divide_up(count, kGpuWeightLayout.panel), divide_up(length / chunk, kChunks),
                       kGpuWeightLayout.panel, chunk / lanes};
  Writer writer(plan, target, "expand_weights", ceil_div(product(shape), threads), threads);
  const Expr number = writer.group_id() * threads + writer.thread_id();
  const Exprs place = writer.compute_position(min(number, product(shape) - 1), shape);
  const Expr column = place[0] * kGpuWeightLayout.panel + place[2];
  Stores stores;
  for (int i = 0; i < kChunks; ++i) {
    const Expr term = (place[1] * kChunks + i) * chunk + place[3] * lanes;
    const Expr exists = lt(number, product(shape)) & lt(term, length) & lt(column, count);
    const Expr value =
        writer.compute({predicated(cast(type, weights.at(first + column, term + lane_axis(lanes))), exists)})[0];
    stores.push_back({buffer, column * length + term + lane_axis(lanes), value, exists});
  }
  writer.wait_for_inputs();
  writer.store(stores);
  writer.finish();
}

/// Runs the launches from number `first` on, all in turn, `count` times. launch_round() counts those times.
void repeat_launches(size_t first, int64_t count, Plan& plan) {
  const std::vector<Launch> once(plan.launches.begin() + static_cast<ptrdiff_t>(first), plan.launches.end());
  plan.launches.resize(first);
  for (int64_t round = 0; round < count; ++round) {
    for (Launch launch : once) {
      for (Expr& argument : launch.arguments) argument = substitute(argument, {{launch_round(), round}});
      plan.launches.push_back(std::move(launch));
    }
  }
}

/// Multiplies by weights that a launch has expanded. A wide matrix goes through in slices of columns, which keeps the
/// temporary small.
void add_expanded_gemm(const Contraction& group, const PackedWeights& weights, DType type, const Interval& rows,
                       const Expr& applies, const Target& target, Plan& plan) {
  // Where a launch cannot start early, each ends with the device half idle.
  const int64_t slice_columns = target.has(feature::kGridDependency) ? 4096 : 16384;
  const Exprs& axes = weights.source().axes.columns;
  const int64_t columns = weights.source().columns();
  const int64_t length = weights.runs() * weights.run();
  const int64_t width = axes.size() == 1 && columns >= 2 * slice_columns ? slice_columns : columns;
  const int expanded = plan.add_temporary(type, select(applies, width * length, 0));
  const auto add_slice = [&](const Expr& first, int64_t count) {
    Contraction slice = group;
    Exprs own = axes;
    if (count != columns) {
      own = {plan.names.axis(count)};
      std::ranges::replace(slice.axes, axes[0], own[0]);
      slice.epilogue = instantiate(slice.epilogue, {{axes[0], first + own[0]}});
    }
    slice.buffers = plan.buffers;
    slice.rhs =
        plan.load(expanded, linearize(own, extents_of(own)) * length + linearize(group.inner, extents_of(group.inner)));
    add_expansion(weights, first, count, expanded, target, plan);
    gemm_gpu_as_given(slice, rows, applies, target, plan);
  };
  const size_t first_launch = plan.launches.size();
  const int64_t slices = columns / width;
  add_slice(slices > 1 ? launch_round() * width : 0, width);
  repeat_launches(first_launch, slices, plan);
  if (columns % width != 0) add_slice(slices * width, columns % width);
  plan.idle_unless(first_launch, applies);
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

  const Expr expands = !streams & gt(rows, kMostTiledRows);
  if (const Expr applies = !streams & !expands; !applies.is_false()) {
    const size_t first_launch = plan.launches.size();
    group.buffers = plan.buffers;
    group.rhs = cast(type, weights.at(linearize(axes.columns, extents_of(axes.columns)),
                                      linearize(group.inner, extents_of(group.inner))));
    gemm_gpu_as_given(group, {.low = kMostTiledRows / 2, .high = kMostTiledRows / 2}, applies, target, plan);
    plan.idle_unless(first_launch, applies);
  }
  if (!expands.is_false()) add_expanded_gemm(group, weights, type, {.low = kMostTiledRows + 1}, expands, target, plan);
}

}  // namespace

Candidates narrow_weights_gpu(const Contraction& group, const Target& target, size_t /*most*/) {
  FreshNames names(FreshNames::Scope::Trial);
  const auto found = find_weight_matrix(group, kLeastGpuBlock, names);
  if (!found || found->columns() < kGpuWeightLayout.panel || found->k() < kLeastGpuBlock) return {};
  return {{"weight_only_quantized", [=, &target](Plan& plan) { generate_narrow_gpu(group, target, plan); }}};
}

}  // namespace isorun::compiler::schedule
