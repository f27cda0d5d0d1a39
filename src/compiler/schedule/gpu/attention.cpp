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
#include "compiler/schedule/generators.h"
#include "compiler/schedule/gpu/attention_cooperative.h"
#include "compiler/schedule/gpu/attention_scores.h"
#include "compiler/schedule/gpu/epilogue.h"
#include "compiler/schedule/gpu/warp_unit.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Op;
using kernel::Value;
using kernel::Values;

constexpr int kBlock = kAttentionBlock;
/// Of a block's rows, a thread has one in the upper half and one in the lower. Four threads share each.
constexpr int kHalves[] = {0, 1};
constexpr int kSharers = 4;

Expr number(double value) { return constant(DType::F32, value); }

/// What a thread knows of its two rows.
struct Progress {
  std::array<Expr, 2> peaks;
  /// Over the thread's own keys.
  std::array<Expr, 2> totals;
  /// A fragment for every 8 columns.
  Exprs mixture;

  Exprs flat() const {
    Exprs all = {peaks[0], peaks[1], totals[0], totals[1]};
    all.insert(all.end(), mixture.begin(), mixture.end());
    return all;
  }

  static Progress from(const Exprs& all) { return {{all[0], all[1]}, {all[2], all[3]}, {all.begin() + 4, all.end()}}; }
};

class WarpFlashAttention {
 public:
  WarpFlashAttention(const Attention& group, const AttentionOperands& attention, const AttentionTiling& tiling,
                     const Target& target, Plan& plan)
      : group_(group),
        attention_(attention),
        tiling_(tiling),
        layouts_(attention_layouts(attention, tiling)),
        steps_(ceil_div(attention.key.extent(), tiling.step_keys())),
        writer_(plan, target, format("attention_{}x{}", tiling.queries(), tiling.step_keys()),
                product(attention.grid(tiling.queries())), tiling.threads()),
        ir_(writer_.ir()) {
    const Exprs place = writer_.compute_position(writer_.group_id(), attention.grid(tiling.queries()));
    at_ = with({}, attention.axes.batch, place);
    first_query_ = place.back() * tiling.queries();
    const Exprs role =
        writer_.compute_position(writer_.thread_id(), {tiling.slices, tiling.query_blocks, target.subgroup_size});
    slice_ = role[0];
    first_row_ = role[1] * kBlock;
    lane_ = role[2];
    unit_.emplace(writer_, attention.type(), warp_products(attention.type(), group.may_round_to_tf32, target), lane_);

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
    fetch_step(0, pending);
    writer_.store(pending);
    TileEpilogue epilogue(writer_, group_.epilogue, group_.output,
                          {.batch = at_,
                           .axes = {attention_.axes.rows, attention_.axes.columns},
                           .corner = {first_query_, 0},
                           .size = {tiling_.queries(), layouts_.value_size},
                           .accumulators = accumulators_,
                           .slices = tiling_.slices});
    epilogue.read_inputs();

    const Progress start{
        {hidden_score(), hidden_score()}, {number(0), number(0)}, writer_.wrap(zeros(layouts_.value_size))};
    const Exprs end = writer_.fold(steps_, start.flat(), 1, [&](const Expr& step, const Exprs& carried) {
      return run_step(step, Progress::from(carried)).flat();
    });
    wait_for_tiles();
    store_mixture(Progress::from(end));
    writer_.barrier();
    epilogue.write();
    writer_.finish();
  }

 private:
  SharedTile query_tile() const { return {tiles_, 0, layouts_.queries}; }

  /// The keys, and after them the values, of a step.
  std::array<SharedTile, 2> step_tiles(const Expr& step) const {
    const Expr stage = floor_mod(step, layouts_.stages);
    const Expr start = layouts_.queries.elements() + stage * (layouts_.keys.elements() + layouts_.values.elements());
    return {{{tiles_, start, layouts_.keys}, {tiles_, start + layouts_.keys.elements(), layouts_.values}}};
  }

  bool has_copies() const { return writer_.target().has(feature::kAsyncCopy); }

  void fetch_step(const Expr& step, Stores& pending) {
    const auto [keys, values] = step_tiles(step);
    const Expr first_key = step * tiling_.step_keys();
    fetch_tile(writer_, attention_.keys, at_, first_key, 0, boolean(true), keys, pending);
    fetch_tile(writer_, attention_.values, at_, 0, first_key, boolean(true), values, pending);
    if (has_copies()) ir_.append({.op = Op::AsyncCommit});
  }

  void wait_for_tiles() {
    if (has_copies()) ir_.append({.op = Op::AsyncWait, .attribute = kernel::InFlight{0}});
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

  /// Weights that are rounded to 16 bits do with a shorter exponential.
  Expr exp(const Expr& x) const { return attention_.type() == DType::F32 ? math::exp(x) : math::exp_for_half(x); }

  /// The score that a pair of lanes of a fragment gives. Places past the edges read the last one.
  Expr score_of(const Expr& dot, int half, const Expr& first_key) {
    return scores_of(group_, attention_, at_, first_query_ + row_of(half),
                     floor_div(first_key, 2) + floor_mod(lane_, kSharers), 2, tiling_.step_keys(), dot);
  }

  Expr row_of(int half) const { return first_row_ + floor_div(lane_, kSharers) + half * 8; }

  /// Folds the lanes of `value` into one.
  Expr fold_lanes(ScalarOp op, const Expr& value) {
    const Value pair = ir_.splat(writer_.value(value), 2);
    return writer_.wrap(ir_.scalar(op, {ir_.extract(pair, 0), ir_.extract(pair, 1)}));
  }

  /// Folds a value over the threads that share a row.
  Expr fold_row(ScalarOp op, Expr value) {
    for (int distance = 1; distance < kSharers; distance *= 2) {
      value = writer_.compute({scalar_op(op, {value, shuffle_xor(writer_, {value}, distance)[0]})})[0];
    }
    return value;
  }

  /// A fragment with each row's two lanes set to that row's value.
  Expr by_rows(const std::array<Expr, 2>& rows) {
    const Values values = writer_.values({rows[0], rows[1]});
    return writer_.wrap(ir_.build({values[0], values[0], values[1], values[1]}));
  }

  /// Waits for the step's tiles, and gives its scores in pairs of lanes: for every 8 keys, the upper and the lower row.
  Exprs score_step(const Expr& step) {
    const Expr own_keys = slice_ * tiling_.keys;
    Exprs dots;
    Exprs scores;
    for (int pair = 0; pair < tiling_.keys / 4; ++pair) {
      dots.push_back(writer_.plan().names.variable(DType::F32));
      scores.push_back(score_of(dots.back(), pair % 2, step * tiling_.step_keys() + own_keys + pair / 2 * 8));
    }
    constexpr size_t kMostEarlyLoads = 16;
    ExprMap known = load_early(writer_, scores, kMostEarlyLoads);
    wait_for_tiles();
    if (layouts_.stages > 1) {
      writer_.when(lt(step + 1, steps_), [&] {
        Stores pending;
        fetch_step(step + 1, pending);
        writer_.store(pending);
      });
    }

    const auto queries = [&](int k) { return unit_->read(attention_.queries, 0, query_tile(), first_row_, k); };
    const Values accumulators =
        multiply(zeros(tiling_.keys), layouts_.key_size, queries, attention_.keys, step_tiles(step)[0], own_keys, 0);
    for (size_t pair = 0; pair < dots.size(); ++pair) {
      known[dots[pair]] = writer_.wrap(ir_.extract(accumulators[pair / 2], pair % 2 == 0 ? 0 : 2, 2));
    }
    for (Expr& score : scores) score = substitute(score, known);
    return writer_.compute(scores);
  }

  Progress run_step(const Expr& step, Progress progress) {
    const Exprs scores = score_step(step);
    Values weights(scores.size());
    std::array<Expr, 2> decays;
    for (const int half : kHalves) {
      Expr greatest = progress.peaks[half];
      for (size_t pair = half; pair < scores.size(); pair += 2) greatest = max(greatest, scores[pair]);
      const Expr peak = fold_row(ScalarOp::Max, fold_lanes(ScalarOp::Max, greatest));
      Expr total;
      for (size_t pair = half; pair < scores.size(); pair += 2) {
        const Expr power = exp(scores[pair] - offset_for(peak));
        weights[pair] = ir_.splat(writer_.value(cast(attention_.type(), power)), 2);
        total = total.defined() ? total + power : power;
      }
      decays[half] = exp(progress.peaks[half] - offset_for(peak));
      progress.totals[half] = mul_add(progress.totals[half], decays[half], fold_lanes(ScalarOp::Add, total));
      progress.peaks[half] = peak;
    }

    const Expr decay = by_rows(decays);
    for (Expr& fragment : progress.mixture) fragment = layouts_.stages > 1 ? fragment * decay : fragment;
    // Two neighbouring fragments of results lie in a thread's lanes just as a first operand must.
    const auto block = [&](int key) { return ir_.build({weights.begin() + key / 4, weights.begin() + key / 4 + 4}); };
    progress.mixture = writer_.wrap(multiply(writer_.values(progress.mixture), tiling_.keys, block, attention_.values,
                                             step_tiles(step)[1], 0, slice_ * tiling_.keys));
    return progress;
  }

  /// Leaves in shared memory, for each slice, its part of the result.
  void store_mixture(Progress progress) {
    const auto place = [&](const Expr& slice, int half) { return (slice * tiling_.queries() + row_of(half)) * 2; };
    for (const int half : kHalves) {
      progress.totals[half] = fold_row(ScalarOp::Add, progress.totals[half]);
      if (tiling_.slices == 1) continue;
      const Value both = ir_.build(writer_.values({progress.peaks[half], progress.totals[half]}));
      writer_.store(board_, place(slice_, half) + lane_axis(2), writer_.wrap(both), eq(floor_mod(lane_, kSharers), 0));
    }
    if (tiling_.slices > 1) writer_.barrier();

    std::array<Expr, 2> shares = {number(1), number(1)};
    for (int half = 0; half < 2 && tiling_.slices > 1; ++half) {
      const auto peak_of = [&](int slice) { return writer_.load(board_, place(slice, half)); };
      Expr peak = peak_of(0);
      for (int slice = 1; slice < tiling_.slices; ++slice) peak = max(peak, peak_of(slice));
      Expr total = number(0);
      for (int slice = 0; slice < tiling_.slices; ++slice) {
        const Expr share = exp(peak_of(slice) - offset_for(peak));
        total = mul_add(writer_.load(board_, place(slice, half) + 1), share, total);
      }
      const Exprs joined = writer_.compute({exp(progress.peaks[half] - offset_for(peak)), total});
      shares[half] = joined[0];
      progress.totals[half] = joined[1];
    }

    const Expr total = by_rows(progress.totals);
    const Expr scale = by_rows({shares[0] / progress.totals[0], shares[1] / progress.totals[1]});
    for (Expr& fragment : progress.mixture) fragment = output_or_default(group_, fragment * scale, total);
    store_fragments(writer_, writer_.values(progress.mixture), accumulators_, lane_,
                    slice_ * tiling_.queries() + first_row_, 0);
  }

  const Attention& group_;
  const AttentionOperands& attention_;
  const AttentionTiling& tiling_;
  AttentionLayouts layouts_;
  Expr steps_;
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

  /// Each slice's peak and total for each row.
  int board_ = 0;
  int tiles_ = 0;
  SharedTile accumulators_;
};

}  // namespace

bool can_fuse_attention_gpu(const Attention& attention, const Expr& probability, const Target& target) {
  const DType type = half_type_of(attention.query, attention.key);
  const Expr key_size = product(extents_of(attention.head_axes));
  const Expr value_size = product(extents_of(value_axes(attention)));
  const auto fits = [&](const Expr& size) {
    return size.is_constant() && *size.as_int() >= 8 && *size.as_int() * byte_size(type) <= kLargestHeadBytes;
  };
  if (half_type_of(probability, attention.value) != type || !fits(key_size) || !fits(value_size)) return false;
  return warp_products(type, attention.may_round_to_tf32, target) != WarpProducts::None ||
         (type != DType::F32 && can_attend_cooperatively(type, *key_size.as_int(), *value_size.as_int(), target));
}

Candidates attention_gpu(const Attention& group, const Target& target, size_t most) {
  FreshNames names(FreshNames::Scope::Trial);
  const AttentionOperands attention = describe_attention(group, target, names);
  if (!find_matrix_instruction(target, MatrixUnit::Warp, attention.type(), attention.type()))
    return attend_cooperatively(group, attention, target, most);
  Candidates candidates;
  for (const auto& variants : list_attention_tilings(attention, target, most)) {
    candidates.push_back({name_of(variants), [=, &target](Plan& plan) {
                            const AttentionOperands operands = describe_attention(group, target, plan.names);
                            for (const auto& [tiling, applies] : variants) {
                              WarpFlashAttention(group, operands, tiling, target, plan).write();
                              plan.launches.back().idle_unless(applies);
                            }
                          }});
  }
  return candidates;
}

}  // namespace isorun::compiler::schedule
