// Lanes run along a key or a value. A task takes one share of the keys for all the queries that have them in common, a
// chunk at a time, with an online softmax.
#include "compiler/schedule/cpu/few_queries.h"

#include <algorithm>
#include <bit>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/math/functions.h"
#include "compiler/schedule/attention.h"
#include "compiler/schedule/cpu/tiling.h"
#include "compiler/schedule/key_shares.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

constexpr int kStreamedKeys = 64;

/// One vector, whose lanes are the sums of the lanes of `vectors`. There are as many of those as each has lanes.
Expr sum_each(Writer& writer, const Exprs& vectors) {
  kernel::Builder& ir = writer.ir();
  const int lanes = static_cast<int>(vectors.size());
  kernel::Values level = writer.values(vectors);
  while (level.size() > 1) {
    kernel::Values next;
    for (size_t i = 0; i < level.size(); i += 2) {
      std::array<kernel::Values, 2> by_parity;
      for (int lane = 0; lane < 2 * lanes; ++lane)
        by_parity[lane % 2].push_back(ir.extract(level[i + lane / lanes], lane % lanes));
      next.push_back(ir.scalar(ScalarOp::Add, {ir.build(by_parity[0]), ir.build(by_parity[1])}));
    }
    level = next;
  }
  return writer.wrap(level[0]);
}

class KeyStream {
 public:
  KeyStream(const KeyShares& shares, int64_t most_queries, const Target& target, Plan& plan)
      : shares_(shares),
        group_(shares.part),
        axes_(classify_attention_axes(group_)),
        queries_(product(extents_of(axes_.rows))),
        lanes_(std::min(natural_lanes(target), kStreamedKeys / 4)),
        height_(static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>({known_divisor(queries_), 4, lanes_})))),
        key_vectors_(divide_up(key_size(), lanes_)),
        value_vectors_(divide_up(value_size(), lanes_)),
        most_rows_(divide_up(queries_.as_int().value_or(most_queries), height_) * height_),
        writer_(plan, target, format("attention_{}x{}_keys", height_, lanes_ / height_),
                product(extents_of(axes_.batch))),
        inputs_(scratch(most_rows_ * key_vectors_ * lanes_)),
        mixtures_(scratch(most_rows_ * value_vectors_ * lanes_)),
        peaks_(scratch(most_rows_)),
        totals_(scratch(most_rows_ * lanes_)),
        scores_(scratch(int64_t{height_} * kStreamedKeys)),
        shrinks_(scratch(height_)) {}

  void write() {
    batch_ = with({}, axes_.batch, writer_.compute_position(writer_.group_id(), extents_of(axes_.batch)));
    const Expr tiles = ceil_div(queries_, height_);
    writer_.loop(tiles * height_, [&](const Expr& row) { start_row(row); });
    const KeySpan seen =
        keys_seen(writer_, group_, shares_.table, queries_, [&](const Expr& row) { return at_row(row); });
    const Expr first_chunk = floor_div(seen.first, kStreamedKeys);
    const Expr all_chunks = ceil_div(group_.key_axis.extent(), kStreamedKeys);
    writer_.loop(max(ceil_div(seen.end, kStreamedKeys) - first_chunk, 0), [&](const Expr& i) {
      const Expr first = writer_.compute_index(first_chunk + i, all_chunks + 1) * kStreamedKeys;
      const Chunk chunk{first, writer_.compute_index(min(seen.end - first, kStreamedKeys), kStreamedKeys + 1)};
      writer_.loop(tiles, [&](const Expr& tile) {
        multiply_keys(chunk, tile * height_);
        writer_.loop(height_, [&](const Expr& within) { exponentiate(chunk, tile * height_ + within, within); });
        mix_values(chunk, tile * height_);
      });
    });
    writer_.loop(queries_, [&](const Expr& row) { finish_row(row); });
    writer_.finish();
  }

 private:
  struct Chunk {
    Expr first;
    Expr count;
  };

  int scratch(int64_t elements) { return writer_.add_memory(kernel::Space::Shared, DType::F32, elements); }
  int64_t key_size() const { return estimate(product(extents_of(group_.head_axes))); }
  int64_t value_size() const { return estimate(product(extents_of(axes_.columns))); }
  Expr lanes_of_vector(const Expr& vector) const { return vector * lanes_ + lane_axis(lanes_); }

  /// Rows past the end repeat the last one.
  ExprMap at_row(const Expr& row) const { return with_flat(batch_, axes_.rows, min(row, queries_ - 1)); }

  /// A vector of `operand` along `axes`, as F32, and with zeros past their end.
  Expr vector_of(const Expr& operand, const ExprMap& at, const Exprs& axes, const Expr& vector) const {
    const Expr place = lanes_of_vector(vector);
    const Expr exists = lt(place, product(extents_of(axes)));
    return select(exists, cast(DType::F32, predicated(substitute(operand, with_flat(at, axes, place)), exists)),
                  f32_constant(0));
  }

  ExprMap at_key(const Expr& key) const { return with(batch_, {group_.key_axis}, {key}); }

  void start_row(const Expr& row) {
    const ExprMap at = at_row(row);
    writer_.loop(key_vectors_, [&](const Expr& vector) {
      writer_.store(inputs_, lanes_of_vector(row * key_vectors_ + vector),
                    vector_of(group_.query, at, group_.head_axes, vector));
    });
    writer_.loop(value_vectors_, [&](const Expr& vector) {
      writer_.store(mixtures_, lanes_of_vector(row * value_vectors_ + vector), f32_constant(0));
    });
    writer_.store({{peaks_, row, hidden_score()}, {totals_, lanes_of_vector(row), f32_constant(0)}});
  }

  void multiply_keys(const Chunk& chunk, const Expr& first_row) {
    const int width = lanes_ / height_;
    writer_.loop(ceil_div(chunk.count, lanes_) * height_, [&](const Expr& trip) {
      const Expr tile = writer_.compute_index(trip, kStreamedKeys / width);
      const auto add_vector = [&](const Expr& vector, const Exprs& carried) {
        Exprs rows;
        for (int row = 0; row < height_; ++row)
          rows.push_back(writer_.load(inputs_, lanes_of_vector((first_row + row) * key_vectors_ + vector)));
        Exprs keys;
        for (int key = 0; key < width; ++key)
          keys.push_back(vector_of(group_.key, at_key(chunk.first + tile * width + key), group_.head_axes, vector));
        return RegisterTile::add_step(writer_, rows, keys, carried);
      };
      const kernel::Value dots = writer_.value(
          sum_each(writer_, writer_.fold(key_vectors_, Exprs(lanes_, f32_constant(0)), lanes_, add_vector)));
      for (int row = 0; row < height_; ++row)
        writer_.store(scores_, row * kStreamedKeys + tile * width + lane_axis(width),
                      writer_.wrap(writer_.ir().extract(dots, row * width, width)));
    });
  }

  /// Turns a row's products into the exponentials of scores, and finds the ratio by which those of earlier chunks
  /// shrink.
  void exponentiate(const Chunk& chunk, const Expr& row, const Expr& within) {
    const auto replace_scores = [&](const Expr& start, ScalarOp fold,
                                    FunctionRef<Expr(const Expr&, const Expr&)> value) {
      return writer_.fold(ceil_div(chunk.count, lanes_), {start}, lanes_, [&](const Expr& trip, const Exprs& carried) {
        const Expr key = lanes_of_vector(writer_.compute_index(trip, kStreamedKeys / lanes_));
        const Expr computed = writer_.compute({value(key, writer_.load(scores_, within * kStreamedKeys + key))})[0];
        writer_.store(scores_, within * kStreamedKeys + key, computed);
        return Exprs{scalar_op(fold, {carried[0], computed})};
      })[0];
    };
    const Expr before = writer_.compute({writer_.load(peaks_, row)})[0];
    const Expr peaks = replace_scores(before, ScalarOp::Max, [&](const Expr& key, const Expr& dot) {
      const ExprMap at = with(at_row(row), {group_.key_axis, group_.dot}, {chunk.first + key, dot});
      return select(lt(key, chunk.count), substitute(group_.score, at), hidden_score());
    });
    const Expr peak = combine_lanes(writer_, combiner_of(ScalarOp::Max, DType::F32), {peaks})[0];
    const Expr offset = writer_.compute({offset_for(peak)})[0];
    const Expr shrink = writer_.compute({math::exp(before - offset)})[0];
    const Expr totals = replace_scores(writer_.load(totals_, lanes_of_vector(row)) * shrink, ScalarOp::Add,
                                       [&](const Expr&, const Expr& score) { return math::exp(score - offset); });
    writer_.store({{peaks_, row, peak}, {totals_, lanes_of_vector(row), totals}, {shrinks_, within, shrink}});
  }

  void mix_values(const Chunk& chunk, const Expr& first_row) {
    const auto mix = [&](const Expr& first_vector, int64_t vectors) {
      Exprs addresses;
      Exprs sums;
      for (int64_t i = 0; i < height_ * vectors; ++i) {
        addresses.push_back(lanes_of_vector((first_row + i / vectors) * value_vectors_ + first_vector + i % vectors));
        sums.push_back(writer_.load(mixtures_, addresses.back()) * writer_.load(shrinks_, i / vectors));
      }
      sums = writer_.fold(chunk.count, sums, lanes_, [&](const Expr& trip, const Exprs& carried) {
        const Expr key = writer_.compute_index(trip, kStreamedKeys);
        Exprs weights;
        for (int row = 0; row < height_; ++row) weights.push_back(writer_.load(scores_, row * kStreamedKeys + key));
        Exprs values;
        for (int64_t i = 0; i < vectors; ++i)
          values.push_back(vector_of(group_.value, at_key(chunk.first + key), axes_.columns, first_vector + i));
        return RegisterTile::add_step(writer_, weights, values, carried);
      });
      for (size_t i = 0; i < sums.size(); ++i) writer_.store(mixtures_, addresses[i], sums[i]);
    };
    const int64_t together = even_part(value_vectors_, std::min(writer_.target().vector_registers / 2 / height_, 8));
    writer_.loop(value_vectors_ / together, [&](const Expr& i) { mix(i * together, together); });
    if (const int64_t rest = value_vectors_ % together) mix(value_vectors_ - rest, rest);
  }

  void finish_row(const Expr& row) {
    const ExprMap at = at_row(row);
    const Expr total = combine_lanes(writer_, combiner_of(ScalarOp::Add, DType::F32),
                                     {writer_.load(totals_, lanes_of_vector(row))})[0];
    const int statistics = static_cast<int>(shares_.statistics.id());
    const Expr address = substitute(shares_.statistics.position()[0], at);
    writer_.store({{statistics, address, writer_.load(peaks_, row)}, {statistics, address + 1, total}});
    const Expr scale = writer_.compute({1 / total})[0];
    vector_loop(writer_, value_size(), lanes_, [&](const VectorTrip& trip) {
      ExprMap place = with_flat(at, axes_.columns, trip.position);
      place[group_.output] = output_or_default(
          group_, writer_.load(mixtures_, row * value_vectors_ * lanes_ + trip.position) * scale, total);
      writer_.store(instantiate(group_.epilogue, place));
    });
  }

  const KeyShares& shares_;
  const Attention& group_;
  ContractAxes axes_;
  Expr queries_;
  int lanes_;
  /// The queries that meet a key together.
  int height_;
  int64_t key_vectors_;
  int64_t value_vectors_;
  int64_t most_rows_;
  Writer writer_;
  /// These have a line for each query.
  int inputs_;
  int mixtures_;
  int peaks_;
  int totals_;
  /// These are for the queries at hand.
  int scores_;
  int shrinks_;

  ExprMap batch_;
};

}  // namespace

bool can_stream_keys(const Attention& group) {
  return std::ranges::none_of(collect(Exprs{group.key, group.value}, ExprKind::Load), [&](const Expr& load) {
    return is_float(load.type()) && typical_stride(load.position()[0], group.key_axis) == 1;
  });
}

void stream_keys(const Attention& group, const KeyTable& table, int64_t most_queries, const Expr& applies,
                 const Target& target, Plan& plan) {
  constexpr int64_t kTasks = 32;
  const Expr batch = product(extents_of(classify_attention_axes(group).batch));
  attend_in_shares(group, table, kStreamedKeys, ceil_div(kTasks, max(batch, 1)), applies, target, plan,
                   [&](const KeyShares& shares) { KeyStream(shares, most_queries, target, plan).write(); });
}

}  // namespace isorun::compiler::schedule
