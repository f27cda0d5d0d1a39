// FlashAttention on cooperative matrices, whose elements a thread can reach only through shared memory.
//
// A group owns some queries and walks through the keys in steps. In each, its subgroups make the scores; a team of
// threads for each query turns them into weights; the subgroups mix the values; and the teams add that to the mixtures
// in their registers, which they rescale whenever a query's greatest score grows.

#include <bit>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/math/functions.h"
#include "compiler/schedule/gpu/attention_kernels.h"
#include "compiler/schedule/gpu/attention_scores.h"
#include "compiler/schedule/gpu/cooperative.h"
#include "compiler/schedule/gpu/epilogue.h"
#include "compiler/schedule/gpu/register_pipeline.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Value;

constexpr int kMostThreads = 256;

/// The sizes of a key and of a value, padded to whole matrices, and whether the tiles of the queries, keys and values
/// lie along K.
struct Heads {
  int block = kAttentionBlock;
  int key_size = 0;
  int value_size = 0;
  std::array<bool, 3> is_k_major = {};
};

Heads pad_heads(const MatrixShape& shape, int64_t key_size, int64_t value_size, std::array<bool, 3> is_k_major) {
  const int block = std::max(shape.k, kAttentionBlock);
  const auto padded = [&](int64_t size) { return static_cast<int>(divide_up(size, block)) * block; };
  return {block, padded(key_size), padded(value_size), is_k_major};
}

/// What a group takes in one step, and where that lies in shared memory.
struct Tiling {
  int queries = 0;
  int keys = 0;
  /// The threads of one query, all in one subgroup.
  int team = 0;
  /// How many subgroups share the keys of one matrix of mixtures.
  int slices = 1;
  /// Of 16-bit elements. The weights lie over the keys.
  TileLayout query_tile, key_tile, weight_tile, value_tile;
  /// Of F32 elements. The mixtures lie over the scores.
  TileLayout score_tile, mixture_tile;

  Tiling(const Heads& heads, int queries, int keys, const Target& target)
      : queries(queries),
        keys(keys),
        team(std::min(std::min(kMostThreads, target.max_threads) / queries, std::min(target.subgroup_size, 16))),
        query_tile(padded_layout(DType::F16, heads.is_k_major[0], queries, heads.key_size)),
        key_tile(padded_layout(DType::F16, heads.is_k_major[1], keys, heads.key_size)),
        weight_tile(padded_layout(DType::F16, true, queries, keys)),
        value_tile(padded_layout(DType::F16, heads.is_k_major[2], heads.value_size, keys)),
        score_tile{queries, keys, keys + 4} {
    const int blocks = queries * heads.value_size / (kAttentionBlock * kAttentionBlock);
    if (2 * blocks * target.subgroup_size <= threads() && keys % (2 * heads.block) == 0) slices = 2;
    mixture_tile = {slices * queries, heads.value_size, heads.value_size + 4};
  }

  std::string name() const { return format("attention_{}x{}", queries, keys); }
  int threads() const { return queries * team; }
  int value_start() const { return query_tile.elements() + std::max(key_tile.elements(), weight_tile.elements()); }
  int half_elements() const { return value_start() + value_tile.elements(); }
  int float_elements() const { return std::max(score_tile.elements(), mixture_tile.elements()); }
  bool fits(const Target& target) const { return 2 * half_elements() + 4 * float_elements() <= target.shared_bytes; }
};

/// The cycles of the busiest compute unit: what all its groups must issue, and each one's own chain of steps.
double cycles(const Heads& heads, const Tiling& tiling, std::array<int64_t, 2> sizes, int64_t keys,
              const Target& target) {
  constexpr int64_t kResident = 2;
  const int64_t load = divide_up(sizes[0] * divide_up(sizes[1], tiling.queries), target.compute_units);
  const auto steps = static_cast<double>(divide_up(keys, tiling.keys));
  const double head_sizes = heads.key_size + heads.value_size;
  const double issue =
      tiling.keys * (head_sizes / 24 + tiling.queries * (0.3 + head_sizes / 500)) + tiling.queries * 8.0;
  return std::hypot(static_cast<double>(load) * steps * issue,
                    static_cast<double>(divide_up(load, kResident)) * (steps * (issue + 700) + 1500));
}

class CooperativeFlashAttention {
 public:
  CooperativeFlashAttention(const Attention& group, const AttentionOperands& attention, const Heads& heads,
                            const Tiling& tiling, const Target& target, Plan& plan)
      : group_(group),
        attention_(attention),
        heads_(heads),
        tiling_(tiling),
        type_(attention.queries.value.type()),
        writer_(plan, target, format("attention_{}x{}", tiling.queries, tiling.keys),
                product(attention.grid(tiling.queries)), tiling.threads()),
        unit_(writer_, type_) {
    std::tie(at_, first_query_) = attention.place_group(writer_, tiling.queries);
    row_ = writer_.compute_index(floor_div(writer_.thread_id(), tiling.team), tiling.queries);
    member_ = writer_.compute_index(floor_mod(writer_.thread_id(), tiling.team), tiling.team);

    const int halves = writer_.add_memory(kernel::Space::Shared, type_, tiling.half_elements());
    const int floats = writer_.add_memory(kernel::Space::Shared, DType::F32, tiling.float_elements());
    queries_ = {halves, 0, tiling.query_tile};
    keys_ = {halves, tiling.query_tile.elements(), tiling.key_tile};
    weights_ = {halves, keys_.start, tiling.weight_tile};
    values_ = {halves, tiling.value_start(), tiling.value_tile};
    scores_ = {floats, 0, tiling.score_tile};
    mixtures_ = {floats, 0, tiling.mixture_tile};
  }

  void write() {
    writer_.wait_for_inputs();
    const KeyRange range = read_key_range(writer_, attention_, at_, first_query_, tiling_.queries, tiling_.keys);
    const Expr step = writer_.plan().names.axis(ceil_div(attention_.key.extent(), tiling_.keys));
    const Expr first_key = (range.first_step + step) * tiling_.keys;
    Stores stores;
    add_tile_stores(writer_, attention_.keys, at_, first_key, 0, keys_, stores);
    add_tile_stores(writer_, attention_.values, at_, 0, first_key, values_, stores);
    RegisterPipeline pipeline(writer_, step, range.steps, 1, std::exchange(stores, {}));
    TileEpilogue epilogue(writer_, group_.epilogue, group_.output,
                          {.batch = at_,
                           .axes = {attention_.axes.rows, attention_.axes.columns},
                           .corner = {first_query_, 0},
                           .size = {tiling_.queries, heads_.value_size},
                           .accumulators = mixtures_});
    epilogue.read_inputs();
    add_tile_stores(writer_, attention_.queries, at_, first_query_, 0, queries_, stores);
    writer_.store(stores);

    // A query's greatest score, the thread's part of its total, and the thread's vectors of its mixture.
    Exprs start = {hidden_score(), f32_constant(0)};
    const Value zeros = writer_.ir().constant({DType::F32, lanes_along(heads_.value_size)}, 0);
    start.resize(2 + vectors_along(heads_.value_size), writer_.wrap(zeros));
    Exprs scores;
    const Exprs end = pipeline.run(
        start, [&](const Expr& now) { scores = plan_scores(range.first_step + now); },
        [&](const Expr&, const Exprs& progress) { return run_step(scores, progress); });

    const Expr total = fold_team(ScalarOp::Add, end[1]);
    attention_.store_statistics(writer_, at_, first_query_ + row_, end[0], total, eq(member_, 0));
    const Expr scale = writer_.compute({f32_constant(1) / total})[0];
    for (int i = 0; i < vectors_along(heads_.value_size); ++i) {
      writer_.store(mixtures_.buffer, own_place(mixtures_, i), output_or_default(group_, end[2 + i] * scale, total));
    }
    writer_.barrier();
    epilogue.write();
    writer_.finish();
  }

 private:
  /// A team covers a line of `length` by turns. These give the lanes of a turn, the number of turns, and the number
  /// within the line of the vector that the thread takes in one.
  int lanes_along(int length) const { return 1 << std::countr_zero(static_cast<unsigned>(length / tiling_.team | 4)); }
  int vectors_along(int length) const { return length / (tiling_.team * lanes_along(length)); }
  Expr own_vector(int turn) const { return turn * tiling_.team + member_; }

  Expr own_place(const SharedTile& tile, int turn, int slice = 0) const {
    const int lanes = lanes_along(tile.layout.length);
    return tile.address(slice * tiling_.queries + row_, own_vector(turn) * lanes + lane_axis(lanes));
  }

  /// Folds the lanes of `value`, and then those results over the team.
  Expr fold_team(ScalarOp op, const Expr& value) {
    const Exprs fold = combiner_of(op, DType::F32);
    Exprs folded = combine_lanes(writer_, fold, {value});
    for (int distance = 1; distance < tiling_.team; distance *= 2) {
      folded = writer_.compute(combine_tuples(fold, folded, shuffle_xor(writer_, folded, distance)));
    }
    return folded[0];
  }

  /// The thread's scores of a step, once its dot products are in shared memory. What else they read is fetched now.
  Exprs plan_scores(const Expr& step) {
    constexpr size_t kMostEarlyLanes = 32;
    const int lanes = lanes_along(tiling_.keys);
    Exprs scores;
    for (int i = 0; i < vectors_along(tiling_.keys); ++i) {
      scores.push_back(scores_of(group_.score, group_.dot, attention_, at_, first_query_ + row_,
                                 step * (tiling_.keys / lanes) + own_vector(i), lanes,
                                 known_divisor(attention_.key.extent()) % tiling_.keys == 0,
                                 writer_.load(scores_.buffer, own_place(scores_, i))));
    }
    const ExprMap loaded = load_early(writer_, scores, kMostEarlyLanes / lanes, scores_.buffer);
    for (Expr& score : scores) score = substitute(score, loaded);
    return scores;
  }

  /// Fills `result` with the product of two tiles, each slice of it for one share of the `k`. The subgroups take
  /// its matrices by turns.
  void multiply(const std::array<SharedTile, 2>& operands, std::array<bool, 2> is_k_major, int k,
                const SharedTile& result) {
    const int slices = result.layout.lines / tiling_.queries;
    const Exprs shape = {slices, tiling_.queries / unit_.mn(0), result.layout.length / unit_.mn(1)};
    const int size = writer_.target().subgroup_size;
    const int subgroups = tiling_.threads() / size;
    const Expr subgroup = writer_.compute_index(floor_div(writer_.thread_id(), size), subgroups);
    writer_.loop(ceil_div(product(shape), subgroups), [&](const Expr& turn) {
      const Expr job = turn * subgroups + subgroup;
      writer_.when(lt(job, product(shape)), [&] {
        const Exprs place = delinearize(job, shape);
        const std::array<Expr, 2> corner = {place[1] * unit_.mn(0), place[2] * unit_.mn(1)};
        const int count = k / slices / unit_.k();
        const auto add = [&](const Expr& i, const Exprs& accumulators) {
          const Expr from = (place[0] * count + i) * unit_.k();
          const Value left = unit_.load(0, operands[0], is_k_major[0], corner[0], from);
          const Value right = unit_.load(1, operands[1], is_k_major[1], corner[1], from);
          return Exprs{writer_.wrap(unit_.add_product(left, right, writer_.value(accumulators[0])))};
        };
        const int unroll = emulates_matrices(writer_.target()) ? 1 : count;
        const Value accumulators = writer_.value(writer_.fold(count, {writer_.wrap(unit_.zeros())}, 1, add, unroll)[0]);
        unit_.store(accumulators, result, place[0] * tiling_.queries + corner[0], corner[1]);
      });
    });
  }

  Exprs run_step(Exprs scores, const Exprs& progress) {
    writer_.barrier();
    multiply({queries_, keys_}, {heads_.is_k_major[0], heads_.is_k_major[1]}, heads_.key_size, scores_);
    writer_.barrier();

    scores = writer_.compute(scores);
    Expr greatest = progress[0];
    for (const Expr& score : scores) greatest = max(greatest, score);
    const Expr peak = fold_team(ScalarOp::Max, greatest);
    const Expr decay = writer_.compute({math::exp_for_half(progress[0] - offset_for(peak))})[0];
    const bool has_remainders = mixes_remainders(group_, attention_);
    Exprs powers;
    Expr added;
    for (int i = 0; i < std::ssize(scores); ++i) {
      const Expr exponent = scores[i] - offset_for(peak);
      const Expr power = writer_.compute({has_remainders ? math::exp(exponent) : math::exp_for_half(exponent)})[0];
      store_weights(i, power);
      powers.push_back(power);
      added = added.defined() ? added + power : power;
    }
    const Exprs sum = combiner_of(ScalarOp::Add, DType::F32);
    Exprs next = {peak, mul_add(progress[1], decay, combine_lanes(writer_, sum, {added})[0])};

    Exprs mixture(progress.begin() + 2, progress.end());
    for (Expr& vector : mixture) vector = vector * decay;
    mixture = mix(mixture);
    if (has_remainders) {
      mixture = writer_.compute(mixture);
      for (int i = 0; i < std::ssize(powers); ++i) store_weights(i, remainder_of(powers[i], type_));
      const Exprs remainders = mix(Exprs(mixture.size(), f32_constant(0)));
      for (size_t i = 0; i < mixture.size(); ++i) mixture[i] = with_remainders(mixture[i], remainders[i]);
    }
    next.insert(next.end(), mixture.begin(), mixture.end());
    return writer_.compute(next);
  }

  void store_weights(int turn, const Expr& weights) {
    writer_.store(weights_.buffer, own_place(weights_, turn), cast(type_, weights));
  }

  /// The thread's `vectors` plus the values, weighed by the weights that have been stored.
  Exprs mix(Exprs vectors) {
    writer_.barrier();
    multiply({weights_, values_}, {true, heads_.is_k_major[2]}, tiling_.keys, mixtures_);
    writer_.barrier();
    for (int i = 0; i < std::ssize(vectors); ++i) {
      for (int slice = 0; slice < tiling_.slices; ++slice) {
        vectors[i] = vectors[i] + writer_.load(mixtures_.buffer, own_place(mixtures_, i, slice));
      }
    }
    return vectors;
  }

  const Attention& group_;
  const AttentionOperands& attention_;
  const Heads& heads_;
  const Tiling& tiling_;
  DType type_;
  Writer writer_;
  CooperativeUnit unit_;

  /// The group's place: its batch and its first query.
  ExprMap at_;
  Expr first_query_;
  /// The thread's query among the group's, and its place in that query's team.
  Expr row_;
  Expr member_;

  SharedTile queries_, keys_, weights_, values_, scores_, mixtures_;
};

Heads heads_of(const AttentionOperands& attention, const Target& target) {
  return pad_heads(cooperative_shape(target, attention.queries.value.type()).value(),
                   estimate(attention.keys.k.extent()), estimate(attention.values.mn.extent()),
                   {attention.queries.is_k_major, attention.keys.is_k_major, attention.values.is_k_major});
}

std::vector<Tiling> list_tilings(const Heads& heads, const Target& target) {
  std::vector<Tiling> tilings;
  for (const int queries : {16, 32, 64}) {
    for (int keys = heads.block; keys <= 256; keys += heads.block) {
      const Tiling tiling(heads, queries, keys, target);
      const bool is_light = (heads.value_size + keys) / tiling.team <= 48 || tilings.empty();
      if (tiling.fits(target) && is_light) tilings.push_back(tiling);
    }
  }
  return tilings;
}

AttentionKernel kernel_for(const Heads& heads, const Tiling& tiling, const Target& target) {
  return {tiling.name(), [=, &target](const Attention& group, const AttentionOperands& attention, Plan& plan) {
            CooperativeFlashAttention(group, attention, heads, tiling, target, plan).write();
          }};
}

}  // namespace

bool can_attend_cooperatively(DType type, int64_t key_size, int64_t value_size, const Target& target) {
  const std::optional<MatrixShape> shape = cooperative_shape(target, type);
  if (!shape) return false;
  // The smallest tiling, with the tiles in the order that needs the most padding.
  const Heads heads = pad_heads(*shape, key_size, value_size, {false, false, true});
  return Tiling(heads, kAttentionBlock, heads.block, target).fits(target);
}

std::vector<AttentionKernels> cooperative_attention(const AttentionOperands& attention, const Target& target,
                                                    size_t most) {
  const Heads heads = heads_of(attention, target);
  const std::vector<Tiling> tilings = list_tilings(heads, target);
  const Expr batch = product(extents_of(attention.axes.batch));
  const auto cost = [&](const Tiling& tiling, double scale) {
    return cycles(heads, tiling, scaled_sizes(batch, attention.query_count(), scale),
                  typical_size(attention.key.extent()), target);
  };
  const auto best = [&](double scale) {
    return least_by<Tiling>(tilings, [&](const Tiling& tiling) { return cost(tiling, scale); });
  };
  const Variants<Tiling> chosen = choose_variants<Tiling>(batch * attention.query_count(), best, cost);
  std::vector<AttentionKernels> lists;
  for (const auto& variants :
       with_alternatives<Tiling>(chosen, most, tilings, [&](const Tiling& tiling) { return cost(tiling, 1); })) {
    lists.push_back(as_kernels(variants, [&](const Tiling& tiling) { return kernel_for(heads, tiling, target); }));
  }
  return lists;
}

AttentionKernel streaming_cooperative_attention(const AttentionOperands& attention, const Target& target) {
  const Heads heads = heads_of(attention, target);
  const std::vector<Tiling> tilings = list_tilings(heads, target);
  const auto distance = [](const Tiling& tiling) { return tiling.queries * 16 + std::abs(tiling.keys - 64); };
  return kernel_for(heads, least_by<Tiling>(tilings, distance), target);
}

}  // namespace isorun::compiler::schedule
