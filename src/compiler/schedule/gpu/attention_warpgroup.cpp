// FlashAttention-3 on wgmma, by persistent, warp-specialised groups.
//
// A consumer owns 64 queries. Each step starts two products, the scores of its own keys and the mixture of the last
// step's values, and does the softmax of the first while the second runs. The weights never leave their registers.
// Consumers start their products in turn, so that the softmax of one also overlaps the products of the next.
#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/attention.h"
#include "compiler/schedule/gpu/attention_kernels.h"
#include "compiler/schedule/gpu/copy_pipeline.h"
#include "compiler/schedule/gpu/fragment_epilogue.h"
#include "compiler/schedule/gpu/fragment_softmax.h"
#include "compiler/schedule/gpu/wgmma.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Value;
using kernel::Values;

int padded_size(const Expr& axis) { return static_cast<int>(*round_up(axis.extent(), kAttentionBlock).as_int()); }

struct WarpgroupTiling {
  int consumers = 2;
  int keys = 128;

  int queries() const { return consumers * kWgmmaM; }
  std::string name() const { return format("attention_wgmma_{}x{}", queries(), keys); }
};

/// The tiles of one operand, in a ring of their own.
struct Feed {
  TileCopier copier;
  /// Where they begin in the group's memory for tiles.
  int start = 0;
  int stages = 2;
  std::optional<StageRing> ring;
};

class WarpgroupFlashAttention {
 public:
  enum Operand : uint8_t { Queries, Keys, Mixed };

  WarpgroupFlashAttention(const Attention& group, const AttentionOperands& attention,
                          const std::array<TensorSource, 3>& sources, const WarpgroupTiling& tiling,
                          const Target& target, Plan& plan)
      : group_(group),
        attention_(attention),
        sources_(sources),
        tiling_(tiling),
        key_size_(padded_size(attention.keys.k)),
        value_size_(padded_size(attention.values.mn)),
        grid_(attention.grid(tiling.queries())),
        share_(attention.key_table.skips_keys() ? select(gt(product(grid_), target.compute_units), 2, 1) : Expr(1)),
        groups_(min(ceil_div(product(grid_), share_), target.compute_units)),
        writer_(plan, target, tiling.name(), groups_, specialized_threads(tiling.consumers)),
        ir_(writer_.ir()) {
    feeds_.push_back({{writer_, sources[Queries], {tiling.queries(), key_size_}}});
    feeds_.push_back({{writer_, sources[Keys], {tiling.keys, key_size_}}});
    feeds_.push_back({{writer_, sources[Mixed], {value_size_, tiling.keys}}});
    allocate_rings();
    turns_.emplace(writer_, tiling.consumers, 1);
  }

  void write() {
    run_roles(
        writer_,
        [&](const Expr& is_producer) {
          for_each_tile([&](const Tile& tile) { writer_.when(is_producer, [&] { produce(tile); }); });
        },
        [&](const ConsumerPlace& place) {
          place_ = place;
          for_each_tile([&](const Tile& tile) { consume(tile); });
        });
  }

 private:
  using Progress = FragmentSoftmax::Progress;

  /// The queries that a group takes at once.
  struct Tile {
    /// How many tiles and how many steps the group has been through before it.
    Expr round;
    Expr position;
    ExprMap batch;
    Expr first_query;
    KeyRange range;
    /// At least one.
    Expr steps;
  };

  /// After a step: its weights are still to be applied to the mixture, which is already at their scale.
  struct State {
    Progress progress;
    Value mixture;
    Values weights;
  };

  /// Keys and values have two stages or three. Queries have a second where there is room, for the next tile.
  void allocate_rings() {
    const auto fits = [&] {
      int64_t bytes = 0;
      for (const Feed& feed : feeds_) bytes += int64_t{feed.stages} * feed.copier.bytes();
      return bytes <= tile_budget(writer_.target());
    };
    if (!fits()) feeds_[Queries].stages = 1;
    for (const Operand which : {Keys, Mixed}) {
      ++feeds_[which].stages;
      if (!fits()) --feeds_[which].stages;
    }
    int elements = 0;
    for (Feed& feed : feeds_)
      feed.start = std::exchange(elements, elements + feed.stages * feed.copier.layout().elements());
    tiles_ = writer_.add_memory(kernel::Space::Shared, attention_.type(), elements);
    for (Feed& feed : feeds_) feed.ring.emplace(writer_, feed.stages, tiling_.consumers);
  }

  /// With a mask, a group takes two tiles at a time, from the two ends of a head, which evens out a causal one's work.
  void for_each_tile(FunctionRef<void(const Tile&)> work) {
    constexpr int64_t kMostPositions = INT32_MAX;
    const Expr tiles = product(grid_);
    const Expr stride = max(groups_, 1) * share_;
    const Expr rest = writer_.compute_index(tiles - writer_.group_id() * share_, tiles + 1);
    const Expr rounds = floor_div(rest, stride) * share_ + min(floor_mod(rest, stride), share_);
    writer_.fold(rounds, {0}, 1, [&](const Expr& round, const Exprs& carried) {
      const Exprs place = writer_.compute_position(
          floor_div(round, share_) * stride + writer_.group_id() * share_ + floor_mod(round, share_), grid_);
      const Expr from_end = floor_div(place.back(), 2);
      const Expr number = share_.as_int() == 1
                              ? place.back()
                              : select(eq(floor_mod(place.back(), 2), 0), grid_.back() - 1 - from_end, from_end);
      Tile tile{round, writer_.compute_index(carried[0], kMostPositions), with({}, attention_.axes.batch, place),
                writer_.compute_index(number, grid_.back()) * tiling_.queries()};
      tile.range = read_key_range(writer_, attention_, tile.batch, tile.first_query, tiling_.queries(), tiling_.keys);
      tile.steps = max(tile.range.steps, 1);
      work(tile);
      return Exprs{tile.position + tile.steps};
    });
  }

  Expr first_key(const Tile& tile, const Expr& step) const { return (tile.range.first_step + step) * tiling_.keys; }
  const StageRing& ring(Operand which) const { return *feeds_[which].ring; }

  SharedTile shared_tile(Operand which, const Expr& position) const {
    const Feed& feed = feeds_[which];
    return {tiles_, feed.start + ring(which).stage(position) * feed.copier.layout().elements(), feed.copier.layout()};
  }

  void produce(const Tile& tile) {
    const auto fetch = [&](Operand which, const Expr& position, const Expr& mn, const Expr& k) {
      const TileCopier& copier = feeds_[which].copier;
      copier.start(tile.batch, mn, k, shared_tile(which, position), ring(which).claim(position, copier.bytes()));
    };
    fetch(Keys, tile.position, first_key(tile, 0), 0);
    fetch(Queries, tile.round, tile.first_query, 0);
    writer_.loop(tile.steps, [&](const Expr& step) {
      writer_.when(lt(step + 1, tile.steps),
                   [&] { fetch(Keys, tile.position + step + 1, first_key(tile, step + 1), 0); });
      fetch(Mixed, tile.position + step, 0, first_key(tile, step));
    });
  }

  void consume(const Tile& tile) {
    const Expr subgroup_row = place_.warpgroup * kWgmmaM + place_.subgroup * kAttentionBlock;
    softmax_.emplace(writer_, group_, attention_, tile.batch, tile.first_query + subgroup_row, place_.lane);
    ring(Queries).wait(tile.round);
    State first{Progress::start(), zeros(value_size_)};
    const Value dots = start_scores(tile, 0);
    turns_->pass(place_.warpgroup);
    first.weights = softmax_->as_operand(weigh(tile, 0, finish_wgmma(writer_, dots, 0), first.progress));
    State last = state_of(writer_.fold(tile.steps - 1, flat(first), 1, [&](const Expr& done, const Exprs& carried) {
      return flat(run_step(tile, done + 1, state_of(carried)));
    }));
    ring(Queries).release(tile.round);
    const Expr end = tile.position + tile.steps - 1;
    last.mixture = finish_mixture(end, start_mixture(end, last));

    const FragmentSoftmax::ByRow totals = softmax_->sum_rows(last.progress.totals);
    const Expr one = constant(DType::F32, 1);
    const Expr scaled =
        writer_.wrap(last.mixture) * softmax_->spread({one / totals[0], one / totals[1]}, value_size_ / 2);
    const ResultTile result{.batch = tile.batch,
                            .axes = {attention_.axes.rows, attention_.axes.columns},
                            .corner = {tile.first_query, 0},
                            .size = {tiling_.queries(), value_size_}};
    FragmentEpilogue(writer_, group_.epilogue, group_.output, result, {{subgroup_row}, value_size_, place_.lane})
        .write({writer_.value(output_or_default(group_, scaled, softmax_->spread(totals, value_size_ / 2)))});
  }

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

  Value start_scores(const Tile& tile, const Expr& step) {
    const Expr position = tile.position + step;
    ring(Keys).wait(position);
    turns_->take(place_.warpgroup, position);
    return start_wgmma(
        writer_,
        WgmmaOperand{shared_tile(Queries, tile.round), sources_[Queries].is_k_major, place_.warpgroup * kWgmmaM},
        {shared_tile(Keys, position), sources_[Keys].is_k_major}, key_size_, zeros(tiling_.keys));
  }

  Value start_mixture(const Expr& position, const State& state) {
    ring(Mixed).wait(position);
    return start_wgmma(writer_, state.weights, {shared_tile(Mixed, position), sources_[Mixed].is_k_major}, tiling_.keys,
                       state.mixture);
  }

  Value finish_mixture(const Expr& position, Value mixture) {
    mixture = finish_wgmma(writer_, mixture, 0);
    ring(Mixed).release(position);
    return mixture;
  }

  /// `dots` are finished, so their keys are free.
  FragmentSoftmax::Weights weigh(const Tile& tile, const Expr& step, Value dots, Progress& progress) {
    ring(Keys).release(tile.position + step);
    return softmax_->weigh(softmax_->plan_scores(tile.range, first_key(tile, step), tiling_.keys, tiling_.keys, 0),
                           {dots}, progress);
  }

  State run_step(const Tile& tile, const Expr& step, State state) {
    const Expr before = tile.position + step - 1;
    const Value dots = start_scores(tile, step);
    const Value mixture = start_mixture(before, state);
    turns_->pass(place_.warpgroup);
    const auto weights =
        weigh(tile, step, finish_wgmma(writer_, dots, wgmma_count(attention_.type(), tiling_.keys)), state.progress);
    // The last weights' registers are in use until here.
    const Expr mixed = writer_.wrap(finish_mixture(before, mixture));
    return {state.progress, writer_.value(mixed * softmax_->spread(weights.decays, value_size_ / 2)),
            softmax_->as_operand(weights)};
  }

  const Attention& group_;
  const AttentionOperands& attention_;
  const std::array<TensorSource, 3>& sources_;
  const WarpgroupTiling& tiling_;
  /// Padded.
  int key_size_;
  int value_size_;
  /// The shape of the tiles, how many neighbours among them a group takes, and the groups.
  Exprs grid_;
  Expr share_;
  Expr groups_;
  Writer writer_;
  kernel::Builder& ir_;
  std::vector<Feed> feeds_;
  int tiles_ = 0;
  std::optional<Turns> turns_;
  ConsumerPlace place_;
  std::optional<FragmentSoftmax> softmax_;
};

/// Where heads share keys, their queries are the rows of one matrix. If they are not evenly spaced, the heads become a
/// batch.
AttentionOperands with_plain_queries(const Attention& group, AttentionOperands attention, const Target& target,
                                     Plan& plan) {
  Exprs& rows = attention.axes.rows;
  const auto length = [](const Expr& axis) { return typical_size(axis.extent(), 2 * kWgmmaM); };
  const std::optional<TensorSource> source = as_tensor_source(attention.queries);
  if (rows.size() < 2 || (source && source->windows.empty())) return attention;
  const Expr longest = *std::ranges::max_element(rows, {}, length);
  if (length(longest) < 2 * kWgmmaM) return attention;
  std::erase(rows, longest);
  std::ranges::copy(std::exchange(rows, {longest}), std::back_inserter(attention.axes.batch));
  attention.queries = as_operand(group.query, attention.type(), rows, group.head_axes, target, plan.names);
  return attention;
}

/// Small heads are bound by the softmax, which a third consumer hides better, if the larger tiles still share out
/// evenly.
WarpgroupTiling choose_tiling(const AttentionOperands& attention, const Target& target) {
  constexpr double kGainOfThird = 1.17;
  const int size = std::max(padded_size(attention.keys.k), padded_size(attention.values.mn));
  const bool skips = attention.key_table.skips_keys();
  if (size > 128) return {.keys = skips ? 64 : 80};
  const auto work = [&](int consumers) {
    return static_cast<double>(
        divide_up(typical_size(product(attention.grid(consumers * kWgmmaM))), target.compute_units) * consumers);
  };
  return {.consumers = size <= 64 && !skips && work(3) < kGainOfThird * work(2) ? 3 : 2};
}

void write_attention(const Attention& group, const AttentionOperands& given, const Target& target, Plan& plan) {
  const AttentionOperands attention = with_plain_queries(group, given, target, plan);
  const WarpgroupTiling tiling = choose_tiling(attention, target);
  const auto source = [&](const MatrixOperand& operand) {
    return make_tensor_source(operand, operand.is_k_major, target, plan);
  };
  const std::array sources = {source(attention.queries), source(attention.keys), source(attention.values)};
  WarpgroupFlashAttention(group, attention, sources, tiling, target, plan).write();
}

}  // namespace

Variant<AttentionKernel> warpgroup_attention(const AttentionOperands& attention, const Target& target) {
  const auto is_stored_so = [&](const MatrixOperand* operand) {
    return narrowest(operand->value).type() == attention.type() && !operand->mn.is_constant() &&
           !operand->k.is_constant();
  };
  if (!target.has(feature::kTensorCopy) || !is_half(attention.type()) ||
      !std::ranges::all_of(std::array{&attention.queries, &attention.keys, &attention.values}, is_stored_so))
    return {{}, boolean(false)};
  const Expr fills_device = ge(product(attention.grid(2 * kWgmmaM)) * 2, target.compute_units);
  return {{"attention_wgmma", [&target](const Attention& group, const AttentionOperands& operands,
                                        Plan& plan) { write_attention(group, operands, target, plan); }},
          ge(attention.key.extent(), 256) & ge(attention.query_count(), 96) & fills_device};
}

}  // namespace isorun::compiler::schedule
