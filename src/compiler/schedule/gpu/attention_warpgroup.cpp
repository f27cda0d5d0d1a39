// FlashAttention-3's overlap of softmax and products, on wgmma.
//
// A warpgroup owns 64 queries. Each step starts two products, the scores of its own keys and the mixture of the last
// step's values, and does the softmax of the first while the second runs. The weights never leave their registers.
#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/attention.h"
#include "compiler/schedule/gpu/attention_kernels.h"
#include "compiler/schedule/gpu/epilogue.h"
#include "compiler/schedule/gpu/fragment_softmax.h"
#include "compiler/schedule/gpu/wgmma.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Op;
using kernel::Value;
using kernel::Values;

int padded_size(const Expr& axis) { return static_cast<int>(*round_up(axis.extent(), kAttentionBlock).as_int()); }

struct WarpgroupTiling {
  int warpgroups = 2;
  int keys = 128;

  int queries() const { return warpgroups * kWgmmaM; }
  std::string name() const { return format("attention_wgmma_{}x{}", queries(), keys); }
};

class WarpgroupFlashAttention {
 public:
  WarpgroupFlashAttention(const Attention& group, const AttentionOperands& attention, const WarpgroupTiling& tiling,
                          const Target& target, Plan& plan)
      : group_(group),
        attention_(attention),
        tiling_(tiling),
        key_size_(padded_size(attention.keys.k)),
        value_size_(padded_size(attention.values.mn)),
        query_layout_(swizzled_layout(attention.queries.is_k_major, tiling.queries(), key_size_)),
        key_layout_(swizzled_layout(attention.keys.is_k_major, tiling.keys, key_size_)),
        value_layout_(swizzled_layout(attention.values.is_k_major, value_size_, tiling.keys)),
        writer_(plan, target, tiling.name(), product(attention.grid(tiling.queries())),
                tiling.warpgroups * kWarpgroupThreads),
        ir_(writer_.ir()) {
    std::tie(at_, first_query_) = attention.place_group(writer_, tiling.queries());
    const Exprs role = writer_.compute_position(writer_.thread_id(),
                                                {tiling.warpgroups, kWgmmaM / kAttentionBlock, target.subgroup_size});
    warpgroup_row_ = role[0] * kWgmmaM;
    subgroup_row_ = warpgroup_row_ + role[1] * kAttentionBlock;
    lane_ = role[2];
    softmax_.emplace(writer_, group, attention, at_, first_query_ + subgroup_row_, lane_);
    tiles_ =
        writer_.add_memory(kernel::Space::Shared, attention.type(),
                           query_layout_.elements() + kStages * (key_layout_.elements() + value_layout_.elements()));
    const TileLayout result{tiling.queries(), value_size_, value_size_ + 8};
    accumulators_ = {writer_.add_memory(kernel::Space::Shared, DType::F32, result.elements()), 0, result};
    ir_.kernel().memories[writer_.memory_of(accumulators_.buffer)].overlays = true;
  }

  void write() {
    writer_.wait_for_inputs();
    fetch(attention_.queries, first_query_, 0, query_tile());
    range_ = read_key_range(writer_, attention_, at_, first_query_, tiling_.queries(), tiling_.keys);
    last_step_ = max(range_.steps - 1, 0);
    fetch(attention_.keys, first_key(0), 0, key_tile(0));
    ir_.append({.op = Op::AsyncCommit});
    fetch_after(0);
    wait_for_tiles(1);

    State first{Progress::start(), zeros(value_size_)};
    first.weights = softmax_->as_operand(weigh(0, finish_wgmma(writer_, start_scores(0), 0), first.progress));
    const Exprs end = writer_.fold(last_step_, flat(first), 1, [&](const Expr& done, const Exprs& carried) {
      return flat(run_step(done + 1, state_of(carried)));
    });
    State last = state_of(end);
    wait_for_tiles(0);
    last.mixture = finish_wgmma(writer_, start_mixture(last_step_, last), 0);
    finish(last);
    writer_.finish();
  }

 private:
  using Progress = FragmentSoftmax::Progress;

  static constexpr int kStages = 2;

  /// After a step: its weights are still to be applied to the mixture, which is already at their scale.
  struct State {
    Progress progress;
    Value mixture;
    Values weights;
  };

  Exprs flat(const State& state) {
    return appended(appended(state.progress.flat(), writer_.wrap(state.mixture)),
                    writer_.wrap(ir_.build(state.weights)));
  }

  State state_of(const Exprs& all) {
    State state{Progress::from(all), writer_.value(all[Progress::kSize])};
    for (int lane = 0; lane < tiling_.keys / 2; lane += 2)
      state.weights.push_back(ir_.extract(writer_.value(all.back()), lane, 2));
    return state;
  }

  Value zeros(int columns) { return ir_.constant({DType::F32, columns / 2}, 0); }
  Expr first_key(const Expr& step) const { return (range_.first_step + step) * tiling_.keys; }

  SharedTile query_tile() const { return {tiles_, 0, query_layout_}; }
  SharedTile key_tile(const Expr& step) const {
    return {tiles_, query_layout_.elements() + floor_mod(step, kStages) * key_layout_.elements(), key_layout_};
  }
  SharedTile value_tile(const Expr& step) const {
    return {tiles_,
            query_layout_.elements() + kStages * key_layout_.elements() +
                floor_mod(step, kStages) * value_layout_.elements(),
            value_layout_};
  }

  void fetch(const MatrixOperand& operand, const Expr& mn, const Expr& k, const SharedTile& tile) {
    Stores pending;
    fetch_tile(writer_, operand, at_, mn, k, boolean(true), tile, pending);
    writer_.store(pending);
  }

  /// Starts to bring what the next step multiplies. The last step fetches its own keys again, which needs no branch.
  void fetch_after(const Expr& step) {
    fetch(attention_.keys, first_key(min(step + 1, last_step_)), 0, key_tile(step + 1));
    fetch(attention_.values, 0, first_key(step), value_tile(step));
    ir_.append({.op = Op::AsyncCommit});
  }

  void wait_for_tiles(int unfinished) {
    ir_.append({.op = Op::AsyncWait, .attribute = kernel::InFlight{unfinished}});
    writer_.barrier();
  }

  Value start_scores(const Expr& step) {
    return start_wgmma(writer_, WgmmaOperand{query_tile(), attention_.queries.is_k_major, warpgroup_row_},
                       {key_tile(step), attention_.keys.is_k_major}, key_size_, zeros(tiling_.keys));
  }

  Value start_mixture(const Expr& step, const State& state) {
    return start_wgmma(writer_, state.weights, {value_tile(step), attention_.values.is_k_major}, tiling_.keys,
                       state.mixture);
  }

  FragmentSoftmax::Weights weigh(const Expr& step, Value dots, Progress& progress) {
    return softmax_->weigh(softmax_->plan_scores(range_, first_key(step), tiling_.keys, tiling_.keys, 0), {dots},
                           progress);
  }

  State run_step(const Expr& step, State state) {
    wait_for_tiles(0);
    const Value dots = start_scores(step);
    const Value mixture = start_mixture(step - 1, state);
    fetch_after(step);
    const auto weights = weigh(step, finish_wgmma(writer_, dots, wgmma_count(tiling_.keys)), state.progress);
    // The last weights' registers are in use until here.
    const Expr mixed = writer_.wrap(finish_wgmma(writer_, mixture, 0));
    return {state.progress, writer_.value(mixed * softmax_->spread(weights.decays, value_size_ / 2)),
            softmax_->as_operand(weights)};
  }

  void finish(const State& last) {
    const FragmentSoftmax::ByRow totals = softmax_->sum_rows(last.progress.totals);
    const Expr one = constant(DType::F32, 1);
    const Expr scaled =
        writer_.wrap(last.mixture) * softmax_->spread({one / totals[0], one / totals[1]}, value_size_ / 2);
    const Value result = writer_.value(output_or_default(group_, scaled, softmax_->spread(totals, value_size_ / 2)));
    TileEpilogue epilogue(writer_, group_.epilogue, group_.output,
                          {.batch = at_,
                           .axes = {attention_.axes.rows, attention_.axes.columns},
                           .corner = {first_query_, 0},
                           .size = {tiling_.queries(), value_size_},
                           .accumulators = accumulators_});
    writer_.barrier();
    store_fragments(writer_, {result}, accumulators_, lane_, subgroup_row_, 0);
    epilogue.read_inputs();
    writer_.barrier();
    epilogue.write();
  }

  const Attention& group_;
  const AttentionOperands& attention_;
  const WarpgroupTiling& tiling_;
  /// Padded.
  int key_size_;
  int value_size_;
  TileLayout query_layout_, key_layout_, value_layout_;
  Writer writer_;
  kernel::Builder& ir_;
  /// The group's place: its batch and its first query.
  ExprMap at_;
  Expr first_query_;
  /// The thread's place: the first rows of its warpgroup and its subgroup, and its place in the latter.
  Expr warpgroup_row_;
  Expr subgroup_row_;
  Expr lane_;
  std::optional<FragmentSoftmax> softmax_;
  KeyRange range_;
  Expr last_step_;
  int tiles_ = 0;
  SharedTile accumulators_;
};

}  // namespace

Variant<AttentionKernel> warpgroup_attention(const AttentionOperands& attention, const Target& target) {
  if (!find_matrix_instruction(target, MatrixUnit::Warpgroup, attention.type(), attention.type()))
    return {{}, boolean(false)};
  // Small heads are bound by the softmax, which independent groups overlap best. Padded ones are bound by their
  // fetches.
  const int size = std::max(padded_size(attention.keys.k), padded_size(attention.values.mn));
  const WarpgroupTiling tiling{.warpgroups = size == 64 ? 1 : 2, .keys = size > 128 || size < 64 ? 64 : 128};
  const Expr fills_device = ge(product(attention.grid(2 * kWgmmaM)) * 2, target.compute_units);
  return {{tiling.name(),
           [tiling, &target](const Attention& group, const AttentionOperands& operands, Plan& plan) {
             WarpgroupFlashAttention(group, operands, tiling, target, plan).write();
           }},
          ge(attention.key.extent(), 256) & ge(attention.query_count(), 96) & fills_device};
}

}  // namespace isorun::compiler::schedule
