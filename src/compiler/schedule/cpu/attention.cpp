// FlashAttention on CPUs: an online softmax over chunks of keys, whose scores never leave the cache.
//
// Lanes are queries. So keys and values are only ever broadcast, whatever their layout and number, and the softmax
// needs no sums across lanes. A task owns some panels of queries, and takes the keys a chunk at a time. When a chunk
// raises a query's greatest score, what it has gathered so far is scaled down.
#include "compiler/schedule/attention.h"

#include <algorithm>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/math/functions.h"
#include "compiler/schedule/cpu/few_queries.h"
#include "compiler/schedule/cpu/sharing.h"
#include "compiler/schedule/cpu/tiling.h"
#include "compiler/schedule/cpu/transposed_tiles.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

constexpr int64_t kLargestHead = 512;
constexpr int64_t kChunkKeys = 96;
constexpr int kUnrolledSteps = 2;

/// With fewer keys, transposing the queries and results costs as much as is saved. Fewer queries leave lanes idle.
constexpr int64_t kLeastKeys = 256;
constexpr int64_t kLeastQueries = 48;

RegisterTile tile_for(const Target& target) {
  constexpr int kNarrowestPanel = 16;
  constexpr int kWidestPanel = 64;
  const int width = std::clamp(2 * natural_lanes(target), kNarrowestPanel, kWidestPanel);
  return choose_tile(kChunkKeys, width, DType::F32, target);
}

class CpuFlashAttention {
 public:
  CpuFlashAttention(const Attention& group, const KeyTable& table, const Target& target, Plan& plan)
      : group_(group),
        table_(table),
        axes_(classify_attention_axes(group)),
        queries_(product(extents_of(axes_.rows))),
        key_(group.key_axis),
        key_size_(estimate(product(extents_of(group_.head_axes)))),
        value_size_(estimate(product(extents_of(axes_.columns)))),
        tile_(tile_for(target)),
        width_(tile_.columns()),
        chunk_(divide_up(kChunkKeys, tile_.rows) * tile_.rows),
        panels_(choose_panels(target)),
        writer_(plan, target, format("attention_{}x{}", tile_.rows, width_), product(task_shape())),
        transposed_(scratch(panels_ * key_size_ * width_)),
        mixtures_(scratch(panels_ * value_size_ * width_)),
        peaks_(scratch(panels_ * width_)),
        totals_(scratch(panels_ * width_)),
        scores_(scratch(chunk_ * width_)),
        spans_(writer_.add_memory(kernel::Space::Shared, DType::I32, 2 * panels_)),
        lane_(lane_axis(width_)),
        query_(plan.names.axis(queries_)) {}

  void write() {
    const Exprs task = writer_.compute_position(writer_.group_id(), task_shape());
    batch_ = with({}, axes_.batch, task);
    first_query_ = task.back() * panels_ * width_;
    const Expr count = part_of(queries_, first_query_, panels_ * width_);
    const Expr panels = ceil_div(count, width_);
    writer_.loop(panels, [&](const Expr& panel) { start_panel(panel); });
    const KeySpan seen = keys_seen(writer_, group_, table_, count, [&](const Expr& query) { return at_query(query); });
    writer_.loop(max(ceil_div(seen.end - seen.first, chunk_), 0), [&](const Expr& number) {
      const Expr first = writer_.compute_index(seen.first + number * chunk_, key_.extent());
      const Chunk whole{first, writer_.compute_index(min(seen.end - first, chunk_), chunk_ + 1)};
      const Copy keys = copy_chunk(whole, group_.key, group_.head_axes);
      const Copy values = copy_chunk(whole, group_.value, axes_.columns);
      writer_.loop(panels, [&](const Expr& panel) {
        const auto bound = [&](int side) { return cast(DType::Index, writer_.load(spans_, 2 * panel + side)); };
        const Chunk chunk{first, writer_.compute_index(clamp(bound(1) - first, 0, whole.count), chunk_ + 1)};
        writer_.when(gt(chunk.count, 0) & lt(bound(0), first + chunk.count), [&] {
          multiply_keys(chunk, keys, panel);
          mix_values(chunk, values, panel, exponentiate(chunk, panel));
        });
      });
    });
    writer_.loop(count, [&](const Expr& query) { finish_query(query); });
    writer_.finish();
  }

 private:
  struct Chunk {
    Expr first;
    Expr count;
  };

  /// A chunk's keys or values, as F32 in scratch.
  struct Copy {
    int memory;
    int64_t key_stride;
    int64_t element_stride;
  };

  int scratch(int64_t elements) { return writer_.add_memory(kernel::Space::Shared, DType::F32, elements); }

  /// Each task copies all the keys and values.
  int64_t choose_panels(const Target& target) const {
    constexpr int64_t kMostPanels = 8;
    constexpr double kCopyShare = 0.25;
    // Dynamic sizes only come here when they are large.
    constexpr int64_t kLeastDynamicSize = 512;
    const auto steps = static_cast<double>(typical_size(key_.extent(), kLeastDynamicSize) * (key_size_ + value_size_));
    const auto cycles = [&](const Area& block) {
      return steps * tile_.step_cycles() / tile_.rows * (1 + kCopyShare / static_cast<double>(block.rows));
    };
    const int64_t batch = typical_size(product(extents_of(axes_.batch)));
    const int64_t panels = divide_up(typical_size(queries_, kLeastDynamicSize), width_);
    return choose_cut(batch, {panels, 1}, {kMostPanels, 1}, target, cycles).block.rows;
  }

  Exprs task_shape() const { return appended(extents_of(axes_.batch), ceil_div(queries_, panels_ * width_)); }

  /// Queries count from the task's first. Those past the end repeat the last one.
  ExprMap at_query(const Expr& query) const {
    return with_flat(batch_, axes_.rows, min(first_query_ + query, queries_ - 1));
  }

  void start_panel(const Expr& panel) {
    constexpr int kUnroll = 8;
    writer_.loop(width_, [&](const Expr& within) {
      const ExprMap at = at_query(panel * width_ + within);
      const auto copy = [&](const Expr& step, const Exprs&) {
        writer_.store(transposed_, (panel * key_size_ + step) * width_ + within,
                      cast(DType::F32, substitute(group_.query, with_flat(at, group_.head_axes, step))));
        return Exprs{};
      };
      writer_.fold(key_size_, {}, 1, copy, kUnroll);
    });
    const KeySpan seen = keys_seen(writer_, group_, table_, width_,
                                   [&](const Expr& within) { return at_query(panel * width_ + within); });
    writer_.store(
        {{spans_, 2 * panel, cast(DType::I32, seen.first)}, {spans_, 2 * panel + 1, cast(DType::I32, seen.end)}});
    const Expr zero = constant(DType::F32, 0);
    writer_.store({{peaks_, panel * width_ + lane_, hidden_score()}, {totals_, panel * width_ + lane_, zero}});
    writer_.loop(value_size_, [&](const Expr& column) {
      writer_.store(mixtures_, (panel * value_size_ + column) * width_ + lane_, zero);
    });
  }

  /// The copy keeps the order that `operand` has in memory.
  Copy copy_chunk(const Chunk& chunk, const Expr& operand, const Exprs& along) {
    const int64_t size = estimate(product(extents_of(along)));
    const bool is_by_key = std::ranges::any_of(collect(operand, ExprKind::Load), [&](const Expr& load) {
      return typical_stride(load.position()[0], key_) == 1;
    });
    const Copy copy{scratch(chunk_ * size), is_by_key ? 1 : size, is_by_key ? chunk_ : 1};
    writer_.loop(round_up(chunk.count, tile_.rows) - chunk.count, [&](const Expr& extra) {
      writer_.loop(size, [&](const Expr& element) {
        writer_.store(copy.memory, (chunk.count + extra) * copy.key_stride + element * copy.element_stride,
                      f32_constant(0));
      });
    });
    const Expr run = is_by_key ? chunk.count : Expr(size);
    writer_.loop(is_by_key ? Expr(size) : chunk.count, [&](const Expr& line) {
      vector_loop(writer_, run, choose_lanes(run, writer_.target(), 4), [&](const VectorTrip& trip) {
        const Expr& key = is_by_key ? trip.position : line;
        const Expr& element = is_by_key ? line : trip.position;
        const ExprMap at = with_flat(with(batch_, {key_}, {chunk.first + key}), along, element);
        writer_.store(copy.memory, key * copy.key_stride + element * copy.element_stride,
                      cast(DType::F32, predicated(substitute(operand, at), trip.valid)), trip.valid);
      });
    });
    return copy;
  }

  Expr element_of(const Copy& copy, const Expr& key, const Expr& element) const {
    return writer_.load(copy.memory, key * copy.key_stride + element * copy.element_stride);
  }

  /// The addresses of the vectors in `count` lines of a panel, from `first`.
  Exprs lines_from(const Expr& first, int count) const {
    Exprs addresses;
    for (int i = 0; i < count * tile_.vectors; ++i) {
      addresses.push_back(first * width_ + i * tile_.lanes + lane_axis(tile_.lanes));
    }
    return addresses;
  }

  /// `accumulators` plus, at each of `steps`, each row's `scalar` times a line of `panel`, which begin at `first_line`.
  Exprs add_products(const Exprs& accumulators, const Expr& steps, int panel, const Expr& first_line,
                     FunctionRef<Expr(int row, const Expr& step)> scalar) {
    const auto add_step = [&](const Expr& step, const Exprs& carried) {
      Exprs scalars;
      for (int row = 0; row < std::ssize(accumulators) / tile_.vectors; ++row) scalars.push_back(scalar(row, step));
      Exprs vectors = lines_from(first_line + step, 1);
      for (Expr& vector : vectors) vector = writer_.load(panel, vector);
      return RegisterTile::add_step(writer_, scalars, vectors, carried);
    };
    return writer_.fold(steps, accumulators, tile_.lanes, add_step, kUnrolledSteps);
  }

  void store_lines(int memory, const Exprs& addresses, const Exprs& accumulators) {
    for (size_t i = 0; i < accumulators.size(); ++i) writer_.store(memory, addresses[i], accumulators[i]);
  }

  /// The last tile may pass the end of the keys, into zeros. Nothing reads the products that it makes there.
  void multiply_keys(const Chunk& chunk, const Copy& keys, const Expr& panel) {
    writer_.loop(ceil_div(chunk.count, tile_.rows), [&](const Expr& tile) {
      const Exprs addresses = lines_from(tile * tile_.rows, tile_.rows);
      const auto key = [&](int row, const Expr& step) { return element_of(keys, tile * tile_.rows + row, step); };
      const Exprs zeros(addresses.size(), constant(DType::F32, 0));
      store_lines(scores_, addresses, add_products(zeros, key_size_, transposed_, panel * key_size_, key));
    });
  }

  /// The loads of the score that lie along the keys and differ from query to query, as a bias or a mask may.
  Exprs crosswise_loads() const {
    Exprs loads = collect(group_.score, ExprKind::Load);
    std::erase_if(
        loads, [&](const Expr& load) { return !is_worth_transposing(by_query(load), key_, query_, writer_.target()); });
    return loads;
  }

  Expr by_query(const Expr& e) const { return substitute(e, with_flat({}, axes_.rows, query_)); }

  /// Turns the products into scores a square at a time, for which `loads` are transposed.
  void score_in_squares(const Chunk& chunk, const Expr& panel, const Exprs& loads) {
    const Expr lane = lane_axis(kTileSide);
    const Exprs shape{ceil_div(chunk.count, kTileSide), width_ / kTileSide};
    writer_.loop(product(shape), [&](const Expr& number) {
      const Exprs corner{floor_div(number, shape[1]) * kTileSide, floor_mod(number, shape[1]) * kTileSide};
      const Expr query = panel * width_ + corner[1];
      const TransposedTile tile{key_, chunk.first + corner[0], query_, first_query_ + query, queries_};
      ExprMap staged;
      for (const Expr& load : loads) staged[load] = read_transposed(writer_, substitute(by_query(load), batch_), tile);
      writer_.loop(min(chunk.count - corner[0], kTileSide), [&](const Expr& key) {
        const Expr place = (corner[0] + key) * width_ + corner[1] + lane;
        const ExprMap at = with(at_query(query + lane), {key_, query_, group_.dot},
                                {tile.first + key, tile.start + lane, writer_.load(scores_, place)});
        writer_.store(scores_, place, substitute(substitute(group_.score, staged), at));
      });
    });
  }

  /// Turns the products into the exponentials of scores. Gives the ratio by which those of earlier chunks shrink.
  Expr exponentiate(const Chunk& chunk, const Expr& panel) {
    const Expr place = panel * width_ + lane_;
    const Exprs before = writer_.compute({writer_.load(peaks_, place), writer_.load(totals_, place)});
    const auto score_at = [&](const Expr& key) { return writer_.load(scores_, key * width_ + lane_); };
    const auto replace_scores = [&](const Expr& start, ScalarOp fold, FunctionRef<Expr(const Expr&)> value) {
      return writer_.fold(chunk.count, {start}, width_, [&](const Expr& key, const Exprs& carried) {
        const Expr computed = writer_.compute({value(key)})[0];
        writer_.store(scores_, key * width_ + lane_, computed);
        return Exprs{scalar_op(fold, {carried[0], computed})};
      })[0];
    };
    const Exprs crosswise = crosswise_loads();
    if (!crosswise.empty()) score_in_squares(chunk, panel, crosswise);
    const Expr peak = replace_scores(before[0], ScalarOp::Max, [&](const Expr& key) {
      if (!crosswise.empty()) return score_at(key);
      return substitute(group_.score, with(at_query(place), {key_, group_.dot}, {chunk.first + key, score_at(key)}));
    });
    const Expr offset = writer_.compute({offset_for(peak)})[0];
    const auto power = [&](const Expr& score) { return math::exp_for_softmax(score - offset); };
    const Expr shrink = writer_.compute({power(before[0])})[0];
    const Expr total =
        replace_scores(before[1] * shrink, ScalarOp::Add, [&](const Expr& key) { return power(score_at(key)); });
    writer_.store({{peaks_, place, peak}, {totals_, place, total}});
    return shrink;
  }

  void mix_values(const Chunk& chunk, const Copy& values, const Expr& panel, const Expr& shrink) {
    const auto mix_tile = [&](const Expr& first_column, int height) {
      const Exprs addresses = lines_from(panel * value_size_ + first_column, height);
      Exprs accumulators;
      for (int i = 0; i < std::ssize(addresses); ++i) {
        const kernel::Value part =
            writer_.ir().extract(writer_.value(shrink), i % tile_.vectors * tile_.lanes, tile_.lanes);
        accumulators.push_back(writer_.load(mixtures_, addresses[i]) * writer_.wrap(part));
      }
      const auto value = [&](int row, const Expr& key) { return element_of(values, key, first_column + row); };
      store_lines(mixtures_, addresses, add_products(accumulators, chunk.count, scores_, 0, value));
    };
    writer_.loop(value_size_ / tile_.rows, [&](const Expr& tile) { mix_tile(tile * tile_.rows, tile_.rows); });
    if (const int rest = static_cast<int>(value_size_ % tile_.rows)) mix_tile(value_size_ - rest, rest);
  }

  void finish_query(const Expr& query) {
    const ExprMap at = at_query(query);
    const Expr total = writer_.compute({writer_.load(totals_, query)})[0];
    const Expr scale = writer_.compute({1 / total})[0];
    vector_loop(writer_, value_size_, choose_lanes(value_size_, writer_.target(), 1), [&](const VectorTrip& trip) {
      const Expr line = floor_div(query, width_) * value_size_ + trip.position;
      const Expr mixture = writer_.load(mixtures_, line * width_ + floor_mod(query, width_)) * scale;
      ExprMap place = with_flat(at, axes_.columns, trip.position);
      place[group_.output] = output_or_default(group_, mixture, total);
      writer_.store(instantiate(group_.epilogue, place));
    });
  }

  const Attention& group_;
  const KeyTable& table_;
  ContractAxes axes_;
  Expr queries_;
  Expr key_;
  int64_t key_size_;
  int64_t value_size_;
  /// Its columns are a panel of queries.
  RegisterTile tile_;
  int width_;
  int64_t chunk_;
  /// In a task, at most.
  int64_t panels_;
  Writer writer_;
  /// These have a line of `width_` for each element of a query, of a value, and so on, a panel after another.
  int transposed_;
  int mixtures_;
  int peaks_;
  int totals_;
  /// Of one panel and one chunk.
  int scores_;
  /// The first key that each panel sees, and the end of its keys.
  int spans_;
  Expr lane_;
  /// All the row axes as one.
  Expr query_;

  ExprMap batch_;
  Expr first_query_;
};

/// A host value: whether tiles should keep the scores in the cache. That repays fewer keys too, if the scores of a
/// whole batch would overflow every cache, unless the products have a faster instruction than F32's.
Expr repays_tiles(const Attention& group, const Expr& keys) {
  constexpr int64_t kManyScores = 1 << 21;
  Exprs axes = group.axes;
  const Exprs columns = value_axes(group);
  std::erase_if(axes, [&](const Expr& axis) { return std::ranges::count(columns, axis) != 0; });
  const Expr is_batch = ge(keys, kLeastKeys / 2) & ge(product(extents_of(axes)) * keys, kManyScores);
  return ge(keys, kLeastKeys) | (is_batch & boolean(group.query.type() == DType::F32));
}

/// Adds the launches of two products and a softmax, which run where `applies` holds.
void attend_in_parts(const Attention& group, const Expr& applies, const Target& target, Plan& plan) {
  const ContractAxes roles = classify_attention_axes(group);
  Exprs queries = roles.batch;
  queries.insert(queries.end(), roles.rows.begin(), roles.rows.end());
  const Exprs pairs = appended(queries, group.key_axis);
  const auto add_temporary = [&](const Exprs& axes) {
    const int buffer = plan.add_temporary(DType::F32, select(applies, product(extents_of(axes)), 0));
    return plan.load(buffer, linearize(axes, extents_of(axes)));
  };
  const auto store_to = [](const Expr& load, const Expr& value) {
    return Stores{{static_cast<int>(load.id()), load.position()[0], value}};
  };
  const auto add_part = [&](auto part) {
    part.buffers = plan.buffers;
    // The cost models want the sizes that the temporaries have when they are used.
    for (Buffer& buffer : part.buffers) buffer.elements = substitute(buffer.elements, {{applies, boolean(true)}});
    add_launches(std::move(part), target, plan);
  };

  const Expr score = add_temporary(pairs);
  const Expr power = add_temporary(pairs);
  const Expr total = add_temporary(queries);
  add_part(Contraction{.axes = pairs,
                       .inner = group.head_axes,
                       .lhs = group.query,
                       .rhs = group.key,
                       .accumulator = group.dot,
                       .epilogue = store_to(score, group.score)});

  const Exprs keys = {group.key_axis};
  const Expr peak = plan.names.variable(DType::F32);
  const Expr& sum = group.row_sum;
  const Expr exponential = math_call(MathFunction::Exp, {score - offset_for(peak)});
  add_part(Rows{.axes = queries,
                .stages = {group::fold_stage(ScalarOp::Max, keys, score, hidden_score(), peak),
                           group::fold_stage(ScalarOp::Add, keys, exponential, constant(DType::F32, 0), sum),
                           {.stores = store_to(total, sum)},
                           {.inner = keys, .stores = store_to(power, exponential * (1 / sum))}}});

  queries.insert(queries.end(), roles.columns.begin(), roles.columns.end());
  add_part(Contraction{
      .axes = queries,
      .inner = keys,
      .lhs = power,
      .rhs = group.value,
      .accumulator = group.output,
      .epilogue = instantiate(group.epilogue, {{group.output, output_or_default(group, group.output, total)}})});
  for (Launch& launch : plan.launches) launch.run_only_if(applies);
}

}  // namespace

bool can_fuse_attention_cpu(const Attention& attention) {
  const auto fits = [](const Expr& size) {
    return size.is_constant() && *size.as_int() > 1 && *size.as_int() <= kLargestHead;
  };
  if (!fits(product(extents_of(attention.head_axes))) || !fits(product(extents_of(value_axes(attention)))))
    return false;
  Exprs keys = collect(attention.key, ExprKind::Axis);
  std::erase_if(keys, [&](const Expr& axis) { return depends_on(attention.query, axis); });
  return !repays_tiles(attention, product(extents_of(keys))).is_false();
}

void attention_cpu(const Attention& group, const Target& target, Plan& plan) {
  const Expr has_many_keys = ge(group.key_axis.extent(), kLeastKeys);
  const Expr has_many_queries = ge(product(extents_of(classify_attention_axes(group).rows)), kLeastQueries);
  const Expr tiles = repays_tiles(group, group.key_axis.extent()) & has_many_queries;
  const Expr streams = has_many_keys & !has_many_queries & boolean(can_stream_keys(group));
  const Expr fuses = can_stream_keys(group) ? has_many_keys | tiles : tiles;
  if (!fuses.is_true()) attend_in_parts(group, !fuses, target, plan);
  if (fuses.is_false()) return;
  const KeyTable table = add_key_table(group, fuses, target, plan);
  if (!streams.is_false()) stream_keys(group, table, kLeastQueries - 1, streams, target, plan);
  if (tiles.is_false()) return;
  CpuFlashAttention(group, table, target, plan).write();
  plan.launches.back().run_only_if(tiles);
}

}  // namespace isorun::compiler::schedule
