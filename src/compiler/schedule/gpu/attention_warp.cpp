// FlashAttention-2 on mma.sync, with the scores in registers alone.
//
// A subgroup owns 16 queries and walks through its share of the keys in blocks. It keeps each row's greatest score, its
// sum of exponentials and its mixture of values, and rescales the last two whenever the first grows. Where there are
// too few queries to fill the device, several subgroups share the keys of the same queries and join their results.
#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/math/functions.h"
#include "compiler/schedule/attention.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/gpu/attention_kernels.h"
#include "compiler/schedule/gpu/attention_scores.h"
#include "compiler/schedule/gpu/epilogue.h"
#include "compiler/schedule/gpu/fragment_softmax.h"
#include "compiler/schedule/gpu/register_pipeline.h"
#include "compiler/schedule/gpu/warp_unit.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Op;
using kernel::Value;
using kernel::Values;

constexpr int kBlock = kAttentionBlock;
using Progress = FragmentSoftmax::Progress;

class WarpFlashAttention {
 public:
  WarpFlashAttention(const Attention& group, const AttentionOperands& attention, const AttentionTiling& tiling,
                     const Target& target, Plan& plan)
      : group_(group),
        attention_(attention),
        tiling_(tiling),
        layouts_(attention_layouts(attention, tiling)),
        writer_(plan, target, format("attention_{}x{}", tiling.queries(), tiling.step_keys()),
                product(attention.grid(tiling.queries())), tiling.threads()),
        ir_(writer_.ir()) {
    std::tie(at_, first_query_) = attention.place_group(writer_, tiling.queries());
    const Exprs role =
        writer_.compute_position(writer_.thread_id(), {tiling.slices, tiling.query_blocks, target.subgroup_size});
    slice_ = role[0];
    first_row_ = role[1] * kBlock;
    lane_ = role[2];
    unit_.emplace(writer_, std::array{attention.type(), attention.type()},
                  warp_products(attention.type(), group.may_round_to_tf32, target), lane_);

    softmax_.emplace(writer_, group, attention, at_, first_query_ + first_row_, lane_);
    if (tiling.slices > 1) board_ = writer_.add_memory(kernel::Space::Shared, DType::F32, layouts_.board);
    tiles_ = writer_.add_memory(kernel::Space::Shared, attention.type(), layouts_.tile_elements);
    accumulators_ = {writer_.add_memory(kernel::Space::Shared, DType::F32, layouts_.accumulators.elements()), 0,
                     layouts_.accumulators};
    ir_.kernel().memories[writer_.memory_of(accumulators_.buffer)].overlays = true;
  }

  void write() {
    writer_.wait_for_inputs();
    Stores pending;
    fetch_tile(writer_, attention_.queries, at_, first_query_, 0, boolean(true), query_tile(), pending);
    range_ = read_key_range(writer_, attention_, at_, first_query_, tiling_.queries(), tiling_.step_keys());
    std::optional<RegisterPipeline> pipeline;
    if (attention_.has_copies) {
      // Most shares of a cache may be empty.
      writer_.when(!attention_.statistics.defined() ? boolean(true) : gt(range_.steps, 0), [&] { fetch_step(0); });
      ir_.append({.op = Op::AsyncCommit});
    } else {
      start_loads(pipeline);
    }
    writer_.store(pending);
    TileEpilogue epilogue(writer_, group_.epilogue, group_.output,
                          {.batch = at_,
                           .axes = {attention_.axes.rows, attention_.axes.columns},
                           .corner = {first_query_, 0},
                           .size = {tiling_.queries(), layouts_.value_size},
                           .accumulators = accumulators_,
                           .slices = tiling_.slices});
    epilogue.read_inputs();

    // The progress of the softmax, and then a fragment of the mixture for every 8 columns.
    Exprs start = Progress::start().flat();
    std::ranges::copy(writer_.wrap(zeros(layouts_.value_size)), std::back_inserter(start));
    const auto step = [&](const Expr& number, const Exprs& carried) { return run_step(number, carried); };
    if (pipeline) hold_queries();
    const Exprs end = pipeline ? pipeline->run(
                                     start, [&](const Expr&) { writer_.barrier(); }, step)
                               : writer_.fold(range_.steps, start, 1, step);
    wait_for_tiles();
    store_mixture(Progress::from(end), {end.begin() + Progress::kSize, end.end()});
    writer_.barrier();
    epilogue.write();
    writer_.finish();
  }

 private:
  SharedTile query_tile() const { return {tiles_, 0, layouts_.queries}; }

  /// The keys, and after them the values, of a step.
  std::array<SharedTile, 2> step_tiles(const Expr& step) const {
    const Expr stage = floor_mod(step, layouts_.stages);
    const Expr start = layouts_.first_stage + stage * (layouts_.keys.elements() + layouts_.values.elements());
    return {{{tiles_, start, layouts_.keys}, {tiles_, start + layouts_.keys.elements(), layouts_.values}}};
  }

  void start_loads(std::optional<RegisterPipeline>& pipeline) {
    const Expr step = writer_.plan().names.axis(ceil_div(attention_.key.extent(), tiling_.step_keys()));
    const Expr first_key = (range_.first_step + step) * tiling_.step_keys();
    const auto [keys, values] = step_tiles(0);
    Stores stores;
    add_tile_stores(writer_, attention_.keys, at_, first_key, 0, keys, stores);
    add_tile_stores(writer_, attention_.values, at_, 0, first_key, values, stores);
    pipeline.emplace(writer_, step, range_.steps, 1, std::move(stores));
  }

  Value read_queries(int k) { return unit_->read(attention_.queries, 0, query_tile(), first_row_, k); }

  /// Frees their tile for the keys.
  void hold_queries() {
    writer_.barrier();
    for (int k = 0; k < layouts_.key_size; k += kBlock) held_queries_.push_back(read_queries(k));
  }

  void fetch_step(const Expr& step) {
    Stores pending;
    const auto [keys, values] = step_tiles(step);
    const Expr first_key = (range_.first_step + step) * tiling_.step_keys();
    fetch_tile(writer_, attention_.keys, at_, first_key, 0, boolean(true), keys, pending);
    fetch_tile(writer_, attention_.values, at_, 0, first_key, boolean(true), values, pending);
    writer_.store(pending);
  }

  void wait_for_tiles() {
    if (attention_.has_copies) ir_.append({.op = Op::AsyncWait, .attribute = kernel::InFlight{0}});
    writer_.barrier();
  }

  /// Fragments for 16 rows of `columns`.
  Values zeros(int columns) { return Values(columns / 8, ir_.constant({DType::F32, 4}, 0)); }

  /// `fragments` plus a product over `length` terms. `first` gives the first operand's block at each K, and the
  /// second operand begins at `mn` and `k` of `tile`.
  Values multiply(const Values& fragments, int length, FunctionRef<Value(int)> first, const MatrixOperand& operand,
                  const SharedTile& tile, const Expr& mn, const Expr& k) {
    Values accumulators = unit_->begin_accumulators(fragments);
    for (int term = 0; term < length; term += kBlock) {
      const Value block = first(term);
      for (size_t i = 0; i < fragments.size(); i += 2) {
        unit_->add_product(block, unit_->read(operand, 1, tile, mn + i * 8, k + term), i, accumulators);
      }
    }
    return unit_->end_accumulators(accumulators, /*began_at_zero=*/false);
  }

  Exprs run_step(const Expr& step, const Exprs& carried) {
    constexpr size_t kMostEarlyLoads = 16;
    const Expr own_keys = slice_ * tiling_.keys;
    const auto planned = softmax_->plan_scores(range_, (range_.first_step + step) * tiling_.step_keys() + own_keys,
                                               tiling_.keys, tiling_.step_keys(), kMostEarlyLoads);
    wait_for_tiles();
    if (layouts_.stages > 1) {
      writer_.when(lt(step + 1, range_.steps), [&] { fetch_step(step + 1); });
      ir_.append({.op = Op::AsyncCommit});
    }
    const auto [keys, values] = step_tiles(step);
    const auto queries = [&](int k) { return attention_.has_copies ? read_queries(k) : held_queries_[k / kBlock]; };
    Progress progress = Progress::from(carried);
    const auto weights = softmax_->weigh(
        planned, multiply(zeros(tiling_.keys), layouts_.key_size, queries, attention_.keys, keys, own_keys, 0),
        progress);

    Exprs mixture(carried.begin() + Progress::kSize, carried.end());
    const Expr decay = softmax_->spread(weights.decays, 4);
    for (Expr& fragment : mixture) fragment = layouts_.has_one_step ? fragment : fragment * decay;
    const Values pairs = softmax_->as_operand(weights);
    mixture = mix(writer_.values(mixture), pairs, values);
    if (mixes_remainders(group_, attention_)) {
      FragmentSoftmax::Weights lost = weights;
      for (Expr& pair : lost.pairs) pair = remainder_of(pair, attention_.type());
      const Exprs remainders = mix(zeros(layouts_.value_size), softmax_->as_operand(lost), values);
      for (size_t i = 0; i < mixture.size(); ++i) mixture[i] = with_remainders(mixture[i], remainders[i]);
    }
    Exprs next = progress.flat();
    std::ranges::copy(mixture, std::back_inserter(next));
    return next;
  }

  /// `fragments` plus the slice's share of `values`, weighed by `pairs`.
  Exprs mix(const Values& fragments, const Values& pairs, const SharedTile& values) {
    const auto block = [&](int key) { return ir_.build({pairs.begin() + key / 4, pairs.begin() + key / 4 + 4}); };
    return writer_.wrap(multiply(fragments, tiling_.keys, block, attention_.values, values, 0, slice_ * tiling_.keys));
  }

  /// Makes `progress` that of all slices, and gives the share that is left of what this one has gathered.
  FragmentSoftmax::ByRow join_slices(Progress& progress) {
    FragmentSoftmax::ByRow shares = {f32_constant(1), f32_constant(1)};
    if (tiling_.slices == 1) return shares;
    const auto place = [&](const Expr& slice, int half) {
      return (slice * tiling_.queries() + first_row_ + softmax_->row_of(half)) * 2;
    };
    for (const int half : {0, 1}) {
      const Value both = ir_.build(writer_.values({progress.peaks[half], progress.totals[half]}));
      writer_.store(board_, place(slice_, half) + lane_axis(2), writer_.wrap(both), softmax_->is_first_sharer());
    }
    writer_.barrier();
    for (const int half : {0, 1}) {
      Exprs peaks;
      for (int slice = 0; slice < tiling_.slices; ++slice) peaks.push_back(writer_.load(board_, place(slice, half)));
      peaks = writer_.compute(peaks);
      Expr peak = peaks[0];
      for (const Expr& other : peaks) peak = max(peak, other);
      Expr total = f32_constant(0);
      for (int slice = 0; slice < tiling_.slices; ++slice) {
        total = mul_add(writer_.load(board_, place(slice, half) + 1), softmax_->exp(peaks[slice] - offset_for(peak)),
                        total);
      }
      const Exprs joined = writer_.compute({softmax_->exp(progress.peaks[half] - offset_for(peak)), total});
      shares[half] = joined[0];
      progress.totals[half] = joined[1];
      progress.peaks[half] = peak;
    }
    return shares;
  }

  /// Leaves in shared memory, for each slice, its part of the result.
  void store_mixture(Progress progress, Exprs mixture) {
    progress.totals = softmax_->sum_rows(progress.totals);
    const FragmentSoftmax::ByRow shares = join_slices(progress);
    softmax_->store_statistics(progress, eq(slice_, 0));
    const Expr total = softmax_->spread(progress.totals, 4);
    const Expr scale = softmax_->spread({shares[0] / progress.totals[0], shares[1] / progress.totals[1]}, 4);
    for (Expr& fragment : mixture) fragment = output_or_default(group_, fragment * scale, total);
    store_fragments(writer_, writer_.values(mixture), accumulators_, lane_, slice_ * tiling_.queries() + first_row_, 0);
  }

  const Attention& group_;
  const AttentionOperands& attention_;
  const AttentionTiling& tiling_;
  AttentionLayouts layouts_;
  Writer writer_;
  kernel::Builder& ir_;

  /// The group's place: its batch and its first query.
  ExprMap at_;
  Expr first_query_;
  /// The thread's place: its share of the keys, its subgroup's first row in the tile, and its place in that subgroup.
  Expr slice_;
  Expr first_row_;
  Expr lane_;
  std::optional<WarpUnit> unit_;
  std::optional<FragmentSoftmax> softmax_;
  KeyRange range_;
  Values held_queries_;

  /// Each slice's peak and total for each row.
  int board_ = 0;
  int tiles_ = 0;
  SharedTile accumulators_;
};

}  // namespace

AttentionKernel warp_attention(const AttentionTiling& tiling, const Target& target) {
  return {tiling.name(), [tiling, &target](const Attention& group, const AttentionOperands& attention, Plan& plan) {
            WarpFlashAttention(group, attention, tiling, target, plan).write();
          }};
}

}  // namespace isorun::compiler::schedule
