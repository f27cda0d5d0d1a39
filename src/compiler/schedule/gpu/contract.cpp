// Implicit GEMM on GPUs, with a multistage pipeline, sliced-K within a group and split-K across groups.
//
// A group owns a tile of the result. The operands' tiles pass through a ring of stages in shared memory, fetched some
// steps ahead of their use. The accumulators then pass through shared memory too, which adds up the slices and lets the
// epilogue run in whole vectors along the output, whatever layout the multiplier keeps them in.
#include <algorithm>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/fixed_order.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/gpu/channels_last.h"
#include "compiler/schedule/gpu/epilogue.h"
#include "compiler/schedule/gpu/matrix_vector.h"
#include "compiler/schedule/gpu/multiplier.h"
#include "compiler/schedule/gpu/persistent.h"
#include "compiler/schedule/gpu/register_pipeline.h"
#include "compiler/schedule/gpu/split_sums.h"
#include "compiler/schedule/reproducible/chains.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Op;

/// Whether a contraction reuses its operands enough to repay tiling.
bool is_worth_tiling(const Contraction& group) {
  const ContractAxes axes = classify_axes(group);
  const auto at_least = [](const Exprs& list, int64_t least) {
    return product(extents_of(list)).interval().high >= least;
  };
  // A matrix unit is so fast that a large convolution gains even where it fills few of its columns.
  const bool has_long_windows = is_half(half_type_of(group.lhs, group.rhs)) && group.inner.size() > 1 &&
                                axes.batch.empty() && at_least(group.inner, 128) && at_least(axes.rows, 4096);
  return at_least(axes.rows, 4) && at_least(axes.columns, has_long_windows ? 2 : 8) && at_least(group.inner, 8) &&
         byte_size(group.accumulator.type()) == 4;
}

class ImplicitGemm {
 public:
  /// `epilogue` sees the sum as the Variable `sum`, and its number among the splits as the Axis `split`.
  ImplicitGemm(const MatrixProduct& product, const GpuTiling& tiling, const Stores& epilogue, const Expr& sum,
               const Expr& split, const Target& target, Plan& plan)
      : product_(product),
        tiling_(tiling),
        epilogue_(epilogue),
        sum_(sum),
        steps_(tiling.splits > 1 && needs_chains(product.sum_type, target)
                   ? Expr(kChainLength / tiling.k)
                   : ceil_div(ceil_div(product.k, tiling.k), tiling.splits)),
        writer_(plan, target, name(), compiler::product(grid()), tiling.threads()),
        multiplier_(make_multiplier(writer_, product, tiling)) {
    if (tiling.splits == 1 && needs_several_chains(product.sum_type, product.k, target))
      multiplier_ = restart_chains(std::move(multiplier_), kChainLength / tiling.k, writer_);
    const Exprs position = place_in_grid();
    const auto last = position.end();
    at_ = with(with({}, product.axes.batch, position), {split}, {last[-3]});
    first_step_ = last[-3] * steps_;
    corner_ = corner_of(last[-2], last[-1]);
    allocate_shared();
  }

  void write() {
    const Exprs accumulators = tiling_.held > 0 ? multiply_through_registers() : multiply_through_ring();
    if (tiling_.bands == 1) {
      writer_.barrier();
      multiplier_->store(accumulators, accumulators_);
      writer_.barrier();
      finisher_->write();
    } else {
      writer_.loop(tiling_.bands, [&](const Expr& band) { finish_band(accumulators, band); });
    }
    writer_.finish();
  }

 private:
  int band_rows() const { return tiling_.tile(0) / tiling_.bands; }

  ResultTile band_from(const Expr& row) const {
    return {.batch = at_,
            .axes = {product_.axes.rows, product_.axes.columns},
            .corner = {row, corner_[1]},
            .size = {band_rows(), tiling_.tile(1)},
            .accumulators = accumulators_,
            .slices = tiling_.slices};
  }

  void start_epilogue() {
    if (tiling_.bands == 1) finisher_.emplace(writer_, epilogue_, sum_, band_from(corner_[0])).read_inputs();
  }

  void finish_band(const Exprs& accumulators, const Expr& band) {
    SharedTile whole = accumulators_;
    whole.start = whole.start - band * band_rows() * whole.layout.pitch;
    writer_.barrier();
    writer_.when(eq(floor_div(writer_.thread_id(), tiling_.threads() / tiling_.bands), band),
                 [&] { multiplier_->store(accumulators, whole); });
    writer_.barrier();
    const Expr row = corner_[0] + band * band_rows();
    writer_.when(lt(row, product_.rows), [&] {
      TileEpilogue finisher(writer_, epilogue_, sum_, band_from(row));
      finisher.read_inputs();
      finisher.write();
    });
  }

  Exprs multiply_through_ring() {
    const int ahead = tiling_.ahead();
    const bool starts_early = writer_.target().has(feature::kGridDependency);
    const auto is_early = [&](const MatrixOperand& operand) { return starts_early && operand.is_constant; };
    writer_.loop(ahead, [&](const Expr& step) { writer_.store(fetch(step, step, is_early)); });
    writer_.wait_for_inputs();

    start_epilogue();
    writer_.loop(ahead, [&](const Expr& step) {
      writer_.store(fetch(step, step, [&](const MatrixOperand& operand) { return !is_early(operand); }));
      commit_copies();
    });

    const auto step = [&](const Expr& number, const Exprs& carried) { return run_step(number, carried); };
    Exprs accumulators = multiplier_->wait(writer_.fold(steps_, multiplier_->zeros(), 1, step), 0);
    wait_for_copies(0);
    return accumulators;
  }

  Exprs multiply_through_registers() {
    const Expr step = writer_.plan().names.axis(steps_);
    Stores stores;
    for (const int which : {0, 1}) {
      add_tile_stores(writer_, product_.operands[which], at_, corner_[which], (first_step_ + step) * tiling_.k,
                      stage_tile(which, floor_mod(step, tiling_.stages)), stores);
    }
    writer_.wait_for_inputs();
    RegisterPipeline pipeline(writer_, step, steps_, tiling_.held, std::move(stores));
    start_epilogue();
    // With two stages, the last step's barrier has already freed the one that is filled next.
    const auto free_stage = [&](const Expr&) {
      if (tiling_.stages == 1 && steps_.as_int() != 1) writer_.barrier();
    };
    return pipeline.run(multiplier_->zeros(), free_stage, [&](const Expr& now, const Exprs& accumulators) {
      writer_.barrier();
      const Expr stage = floor_mod(now, tiling_.stages);
      return multiplier_->add_product({stage_tile(0, stage), stage_tile(1, stage)}, accumulators);
    });
  }

  std::string name() const {
    return format("{}_{}x{}x{}{}",
                  tiling_.uses_wgmma            ? "wgmma"
                  : product_.uses_matrix_unit() ? "mma"
                                                : "contract",
                  tiling_.tile(0), tiling_.tile(1), tiling_.k,
                  tiling_.splits > 1 ? format("_split{}", tiling_.splits) : "");
  }

  Exprs grid() const {
    Exprs shape = extents_of(product_.axes.batch);
    shape.insert(shape.end(), {tiling_.splits, ceil_div(product_.rows, tiling_.tile(0)),
                               ceil_div(product_.columns, tiling_.tile(1))});
    return shape;
  }

  /// The matrices of a batch that interleave in memory, as the groups of a convolution do, run side by side.
  Exprs place_in_grid() {
    Exprs shape = grid();
    const Exprs& batch = product_.axes.batch;
    const Expr& stored = epilogue_.at(0).address;
    const bool interleaves = batch.size() == 1 && !product_.axes.rows.empty() &&
                             typical_stride(stored, batch[0]) < typical_stride(stored, product_.axes.rows.back());
    if (!interleaves) return writer_.compute_position(writer_.group_id(), shape);
    std::ranges::rotate(shape, shape.begin() + 1);
    Exprs position = writer_.compute_position(writer_.group_id(), shape);
    std::ranges::rotate(position, position.end() - 1);
    return position;
  }

  /// Groups that run together should share rows and columns, so that those come from the cache. Where a row of tiles
  /// is long, they go down a band of rows before they go across.
  std::array<Expr, 2> corner_of(const Expr& row, const Expr& column) {
    constexpr int64_t kLongRow = 16;
    const int64_t band = 2048 / tiling_.tile(0);
    const Exprs shape = grid();
    const Expr& rows = shape.end()[-2];
    const Expr& columns = shape.back();
    if (lt(columns, kLongRow).is_true() || le(rows * columns, writer_.target().compute_units).is_true()) {
      return {row * tiling_.tile(0), column * tiling_.tile(1)};
    }
    const auto place = place_in_bands(writer_, row * columns + column, rows, columns, band);
    return {place[0] * tiling_.tile(0), place[1] * tiling_.tile(1)};
  }

  void allocate_shared() {
    layouts_ = {operand_layout(product_, tiling_, 0), operand_layout(product_, tiling_, 1)};
    accumulators_ = {.start = 0, .layout = accumulator_layout(product_, tiling_)};
    const int ring_elements = tiling_.stages * (layouts_[0].elements() + layouts_[1].elements());
    // Not every emitter can overlay two memories, so operands and accumulators of one type share one.
    if (product_.tile_type == product_.sum_type) {
      ring_ = accumulators_.buffer = writer_.add_memory(kernel::Space::Shared, product_.tile_type,
                                                        std::max(ring_elements, accumulators_.layout.elements()));
      return;
    }
    ring_ = writer_.add_memory(kernel::Space::Shared, product_.tile_type, ring_elements);
    accumulators_.buffer =
        writer_.add_memory(kernel::Space::Shared, product_.sum_type, accumulators_.layout.elements());
    writer_.ir().kernel().memories[writer_.memory_of(accumulators_.buffer)].overlays = true;
  }

  SharedTile stage_tile(int which, const Expr& stage) const {
    const Expr start = stage * (layouts_[0].elements() + layouts_[1].elements());
    return {ring_, start + which * layouts_[0].elements(), layouts_[which]};
  }

  /// Starts to bring step `step` of the chosen operands into `stage`, and gives the stores that finish the job.
  Stores fetch(const Expr& step, const Expr& stage, FunctionRef<bool(const MatrixOperand&)> chosen) {
    Stores pending;
    for (const int which : {0, 1}) {
      const MatrixOperand& operand = product_.operands[which];
      if (!chosen(operand)) continue;
      fetch_tile(writer_, operand, at_, corner_[which], (first_step_ + step) * tiling_.k, lt(step, steps_),
                 stage_tile(which, stage), pending);
    }
    return pending;
  }

  bool has_copies() const { return product_.operands[0].is_copy || product_.operands[1].is_copy; }

  void commit_copies() {
    if (has_copies()) writer_.ir().append({.op = Op::AsyncCommit});
  }

  void wait_for_copies(int unfinished) {
    if (has_copies()) writer_.ir().append({.op = Op::AsyncWait, .attribute = kernel::InFlight{unfinished}});
  }

  /// One barrier serves twice: this step's stage is now complete, and that of the last finished step is free to be
  /// refilled. Whatever goes on by itself starts first: a wgmma, and else the fetch.
  Exprs run_step(const Expr& step, Exprs accumulators) {
    const int stages = tiling_.stages;
    const auto stage_of = [&](const Expr& number) { return writer_.compute_index(floor_mod(number, stages), stages); };
    const auto multiply = [&] {
      const Expr stage = stage_of(step);
      accumulators = multiplier_->add_product({stage_tile(0, stage), stage_tile(1, stage)}, accumulators);
    };
    wait_for_copies(tiling_.ahead() - 1);
    writer_.barrier();
    if (tiling_.uses_wgmma) multiply();
    Stores pending;
    if (stages > 1) {
      const Expr later = step + tiling_.ahead();
      pending = fetch(later, stage_of(later), [](const MatrixOperand&) { return true; });
      commit_copies();
    }
    if (!tiling_.uses_wgmma) multiply();
    writer_.store(pending);
    return multiplier_->wait(accumulators, tiling_.lag);
  }

  const MatrixProduct& product_;
  const GpuTiling& tiling_;
  const Stores& epilogue_;
  Expr sum_;
  /// The steps of one group.
  Expr steps_;
  Writer writer_;
  std::unique_ptr<TileMultiplier> multiplier_;

  /// The group's place: its batch and split, its first step, and its first row and column.
  ExprMap at_;
  Expr first_step_;
  std::array<Expr, 2> corner_;

  int ring_ = 0;
  std::array<TileLayout, 2> layouts_;
  SharedTile accumulators_;
  std::optional<TileEpilogue> finisher_;
};

void add_variant(const Contraction& group, const MatrixProduct& matrices, const Variant<GpuTiling>& variant,
                 const Target& target, Plan& plan) {
  const auto& [tiling, applies] = variant;
  const Expr& sum = group.accumulator;
  if (tiling.teams > 0) return write_persistent_gemm(matrices, tiling, group.epilogue, sum, target, plan);
  const Expr split = plan.names.axis(tiling.splits);
  with_splits(group, split, applies, target, plan, [&](const Stores& epilogue) {
    ImplicitGemm(matrices, variant.choice, epilogue, sum, split, target, plan).write();
  });
}

void add_tilings(const Contraction& group, const MatrixProduct& matrices, const Variants<GpuTiling>& variants,
                 const Expr& applies, const Target& target, Plan& plan) {
  for (Variant<GpuTiling> variant : variants) {
    variant.applies = variant.applies & applies;
    if (variant.applies.is_false()) continue;
    const size_t first = plan.launches.size();
    add_variant(group, matrices, variant, target, plan);
    plan.idle_unless(first, variant.applies);
  }
}

/// A host value: whether there are so few rows, for so many weights, that only the speed of reading those counts.
Expr streams_weights(const Contraction& group, const MatrixProduct& matrices, const Target& target) {
  constexpr int64_t kLeastWeights = 1 << 16;
  constexpr int64_t kLeastK = 128;
  const MatrixOperand& weights = matrices.operands[1];
  const bool is_plain = weights.is_constant && weights.is_k_major && weights.value.kind() == ExprKind::Load &&
                        weights.value.predicate().is_true() && weights.width * byte_size(matrices.tile_type) == 16;
  const int64_t k = matrices.k.as_int().value_or(0);
  // Groups take whole columns, so a few long ones are better split.
  constexpr int64_t kMostTermsByColumn = 64;
  if (k > kMostTermsByColumn * matrices.columns.as_int().value_or(0)) return boolean(false);
  if (!is_plain || needs_chains(matrices.sum_type, target) || !is_float(matrices.tile_type) ||
      !matrices.axes.batch.empty() || group.inner.size() != 1 || k < kLeastK ||
      k * matrices.columns.as_int().value_or(0) < kLeastWeights)
    return boolean(false);
  return le(matrices.rows, most_streamed_rows(matrices.tile_type, target) / 2);
}

/// Where the first operand is contiguous over all the summed axes, as a flattened image is, makes them one. The weights
/// are laid out in that order.
Contraction with_one_sum(Contraction group, const Target& target, Plan& plan) {
  const Expr weights = narrowest(group.rhs);
  const ContractAxes roles = classify_axes(group);
  if (group.inner.size() < 2 || !roles.batch.empty() || !is_packable(plan.buffers, weights) ||
      !std::ranges::all_of(group.inner, [&](const Expr& axis) { return depends_on(weights, axis); }))
    return group;
  const Expr k = plan.names.axis(product(extents_of(group.inner)));
  const Expr given = narrowest(group.lhs);
  if (given.kind() != ExprKind::Load) return group;
  Exprs stored = group.inner;
  if (!needs_chains(group.accumulator.type(), target)) sort_by_stride(stored, given.position()[0]);
  const ExprMap flat = with_flat({}, stored, k);
  const Expr input = substitute(given, flat);
  if (input.kind() != ExprKind::Load || !input.predicate().is_true()) return group;
  const auto affine = split_affine(input.position()[0], k);
  if (!affine || affine->stride.as_int() != 1) return group;
  const Exprs axes = appended(roles.columns, k);
  group.lhs = cast(group.lhs.type(), input);
  group.rhs = cast(group.rhs.type(),
                   plan.load(plan.add_packing(axes, substitute(weights, flat)), linearize(axes, extents_of(axes))));
  group.inner = {k};
  group.buffers = plan.buffers;
  return group;
}

Contraction prepared(const Contraction& group, const Target& target, Plan& plan) {
  return with_channels_last(with_one_sum(group, target, plan), target, plan);
}

void generate_gemm(const Contraction& given, const Variants<GpuTiling>& variants, const Target& target, Plan& plan) {
  const Contraction group = prepared(given, target, plan);
  const MatrixProduct matrices = as_matrix_product(group, target, plan);
  const Expr streams = streams_weights(group, matrices, target);
  if (!streams.is_false())
    add_matrix_vector(group, matrices.axes, *dense_runs(matrices.operands[1]), matrices.tile_type, streams, target,
                      plan);
  add_tilings(group, matrices, variants, !streams, target, plan);
}

}  // namespace

Candidates gemm_gpu(const Contraction& group, const Target& target, size_t most) {
  const bool is_tiled = is_worth_tiling(group);
  if (!is_tiled && !is_packable(group.buffers, group.rhs)) return {};
  Plan trial{.buffers = group.buffers, .names = FreshNames(FreshNames::Scope::Trial)};
  const Contraction ready = prepared(group, target, trial);
  MatrixProduct matrices = as_matrix_product(ready, target, trial);
  const Expr streams = streams_weights(ready, matrices, target);
  if (streams.is_true()) return {{"gemv", [=, &target](Plan& plan) { generate_gemm(group, {}, target, plan); }}};
  if (!streams.is_false()) matrices.wanted_rows.low = most_streamed_rows(matrices.tile_type, target) / 2 + 1;
  if (!is_tiled) return {};
  Candidates candidates;
  for (const TilingChoice& choice : list_gpu_tilings(matrices, group.epilogue, trial.buffers, target, most)) {
    candidates.push_back({name_of(choice.variants),
                          [=, &target](Plan& plan) { generate_gemm(group, choice.variants, target, plan); },
                          choice.workload});
  }
  return candidates;
}

void gemm_gpu_as_given(const Contraction& group, const Interval& rows, const Expr& applies, const Target& target,
                       Plan& plan) {
  MatrixProduct matrices = as_matrix_product(group, target, plan, false);
  matrices.wanted_rows = rows;
  add_tilings(group, matrices, list_gpu_tilings(matrices, group.epilogue, plan.buffers, target, 1).at(0).variants,
              applies, target, plan);
}

}  // namespace isorun::compiler::schedule
