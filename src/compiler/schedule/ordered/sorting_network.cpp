// Each merge first compares mirrored places, so all comparisons run the same way, and those with a place past the end
// can be left out.
#include "compiler/schedule/ordered/sorting_network.h"

#include <algorithm>
#include <bit>

#include "compiler/schedule/cpu/shuffles.h"
#include "compiler/schedule/stages.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

/// Dropping pays if the tile has this many tuples for each group.
constexpr int64_t kLeastGroupSize = 4;

Expr lexicographic_order(const Exprs& like) {
  const auto [first, second] = combiner_parameters(like);
  return lexicographic_less(first, second);
}

}  // namespace

bool is_lexicographic(const Sort& group) {
  const auto is_word = [](const Expr& e) { return e.type() == DType::I32 || e.type() == DType::I64; };
  return std::ranges::all_of(group.values, is_word) && group.before == lexicographic_order(group.values);
}

Sort with_packed_keys(Sort group) {
  if (types_of(group.values) != std::vector{DType::I32, DType::I32}) return group;
  constexpr int kWordBits = 32;
  const Expr sign = int_constant(DType::I32, INT32_MIN);
  const Expr low = cast(DType::I64, bitcast(DType::U32, group.values[1] ^ sign));
  group.values = {cast(DType::I64, group.values[0]) << kWordBits | low};
  group.before = lexicographic_order(group.values);
  const Expr packed = variable(group.results[0].id(), DType::I64);
  const Exprs unpacked{cast(DType::I32, packed >> kWordBits), cast(DType::I32, packed) ^ sign};
  group.stores = instantiate(group.stores, make_substitution(group.results, unpacked));
  group.results = {packed};
  return group;
}

SortingNetwork::SortingNetwork(Writer& writer, const Exprs& like, int64_t capacity)
    : writer_(writer),
      lanes_(static_cast<int>(std::min<int64_t>(natural_lanes(writer.target()), capacity))),
      capacity_(capacity),
      tile_(writer, like, capacity + lanes_) {
  for (const Expr& e : like) filler_.push_back(constant_bits(e.type(), highest_value(e.type())));
}

void SortingNetwork::sort(const Expr& count, const Expr& kept, FunctionRef<Exprs(const Expr&, const Expr&)> input) {
  const Expr whole = floor_div(count, lanes_);
  const auto fill = [&](const Expr& vector, const Expr& valid) {
    tile_.store(writer_, lanes_at(vector), select_tuple(valid, input(lanes_at(vector), valid), filler_));
  };
  writer_.loop(whole, [&](const Expr& vector) { fill(vector, boolean(true)); });
  writer_.when(gt(count, whole * lanes_), [&] { fill(whole, lt(lanes_at(whole), count)); });

  const Expr groups = ceil_div(kept * 2, lanes_);
  const Exprs filled{ceil_div(count, lanes_)};
  const Expr drops = gt(kept, 0) & le(groups * kLeastGroupSize, filled[0]);
  const Exprs left = writer_.fold(select(drops, 1, 0), filled, 1, [&](const Expr&, const Exprs& vectors) {
    return Exprs{drop_losers(vectors[0], kept, groups)};
  });
  sort_vectors(tile_, left[0]);
}

Expr SortingNetwork::lanes_at(const Expr& vector) const { return vector * lanes_ + lane_axis(lanes_); }

/// Each lane gets the tuple of the one whose number is its own XOR `pattern`.
Exprs SortingNetwork::partners(const Exprs& tuple, int pattern) {
  Exprs moved;
  for (const kernel::Value value : writer_.values(tuple)) {
    moved.push_back(writer_.wrap(shuffle(writer_, {value}, lanes_, lanes_, [&](int lane) { return lane ^ pattern; })));
  }
  return moved;
}

SortingNetwork::Extremes SortingNetwork::extremes(const Exprs& first, const Exprs& second) {
  if (first.size() == 1) return {{min(first[0], second[0])}, {max(first[0], second[0])}};
  const Expr swaps = writer_.compute({lexicographic_less(second, first)})[0];
  return {select_tuple(swaps, second, first), select_tuple(swaps, first, second)};
}

Exprs SortingNetwork::exchange_lanes(const Exprs& tuple, int pattern) {
  const Extremes pair = extremes(tuple, partners(tuple, pattern));
  const Expr is_first = eq(lane_axis(lanes_) & std::bit_floor(static_cast<unsigned>(pattern)), 0);
  return writer_.compute(select_tuple(is_first, pair.least, pair.greatest));
}

/// Sorts each run of `size` lanes, which rises and then falls or the reverse.
Exprs SortingNetwork::merge_lanes(Exprs tuple, int size) {
  for (int distance = size / 2; distance > 0; distance /= 2) tuple = exchange_lanes(tuple, distance);
  return tuple;
}

/// The upper vector of a mirrored pair is left reversed, which later steps do not mind.
void SortingNetwork::exchange_vectors(const Tuples& list, const Expr& vectors, const Expr& distance, bool mirrors) {
  const auto exists = [&](const Exprs& upper) { return lt(upper[0], vectors); };
  writer_.repeat({distance}, exists, [&](const Exprs& upper) {
    const Expr lower = upper[0] ^ (mirrors ? 2 * distance - 1 : distance);
    const Exprs first = writer_.compute(list.load(writer_, lanes_at(lower)));
    const Exprs second = writer_.compute(list.load(writer_, lanes_at(upper[0])));
    const Extremes pair = extremes(first, mirrors ? partners(second, lanes_ - 1) : second);
    list.store(writer_, lanes_at(lower), pair.least);
    list.store(writer_, lanes_at(upper[0]), pair.greatest);
    return Exprs{(upper[0] + 1) | distance};
  });
}

void SortingNetwork::sort_vectors(const Tuples& list, const Expr& vectors) {
  const auto change_each = [&](FunctionRef<Exprs(Exprs)> change) {
    writer_.loop(vectors, [&](const Expr& vector) {
      list.store(writer_, lanes_at(vector), change(writer_.compute(list.load(writer_, lanes_at(vector)))));
    });
  };
  change_each([&](Exprs tuple) {
    for (int size = 2; size <= lanes_; size *= 2) tuple = merge_lanes(exchange_lanes(tuple, size - 1), size / 2);
    return tuple;
  });
  if (capacity_ == lanes_) return;
  const auto has_pairs = [&](const Exprs& width) { return lt(width[0], vectors); };
  const auto is_positive = [](const Exprs& distance) { return gt(distance[0], 0); };
  writer_.repeat({1}, has_pairs, [&](const Exprs& width) {
    exchange_vectors(list, vectors, width[0], true);
    writer_.repeat({floor_div(width[0], 2)}, is_positive, [&](const Exprs& distance) {
      exchange_vectors(list, vectors, distance[0], false);
      return Exprs{floor_div(distance[0], 2)};
    });
    change_each([&](Exprs tuple) { return merge_lanes(std::move(tuple), lanes_); });
    return Exprs{width[0] * 2};
  });
}

/// A tuple that at least `kept` of those in `list` do not come after, and few more. It is the least such tuple of a
/// sorted sample, or the filler.
Exprs SortingNetwork::find_limit(const Tuples& list, const Expr& vectors, const Expr& kept) {
  constexpr int64_t kSampled = 16;
  const Tuples sample(writer_, filler_, (kSampled + 1) * lanes_);
  const Expr sampled = min(vectors, kSampled);
  writer_.loop(sampled, [&](const Expr& i) {
    sample.store(writer_, lanes_at(i), list.load(writer_, lanes_at(floor_div(i * max(vectors, kSampled), kSampled))));
  });
  sample.store(writer_, lanes_at(sampled), filler_);
  sort_vectors(sample, sampled);

  const auto halve = [&](const Exprs& range) {
    const Expr middle = range[0] + floor_div(range[1] - range[0], 2);
    const Exprs limit = writer_.compute(sample.load(writer_, middle));
    const Exprs counts =
        writer_.fold(vectors, {int_constant(DType::I32, 0)}, lanes_, [&](const Expr& i, const Exprs& sum) {
          return Exprs{sum[0] + cast(DType::I32, !lexicographic_less(limit, list.load(writer_, lanes_at(i))))};
        });
    const Expr suffices =
        ge(cast(DType::Index, combine_lanes(writer_, combiner_of(ScalarOp::Add, DType::I32), counts)[0]), kept);
    return Exprs{select(suffices, range[0], middle + 1), select(suffices, middle, range[1])};
  };
  const Expr is_whole = le(vectors, kSampled);
  const Exprs range = writer_.repeat(
      {select(is_whole, kept - 1, 0), select(is_whole, kept - 1, kSampled * lanes_)},
      [](const Exprs& ends) { return lt(ends[0], ends[1]); }, halve);
  return writer_.compute(sample.load(writer_, range[0]));
}

/// Deals the tile out to `groups` vectors, and finds the least tuple of each of their lanes. No tuple after the first
/// `kept` of those can be among the first `kept` of all, and few others are left. Gives how many vectors they fill.
Expr SortingNetwork::drop_losers(const Expr& vectors, const Expr& kept, const Expr& groups) {
  const Tuples leaders(writer_, filler_, std::max<int64_t>(capacity_ / kLeastGroupSize, lanes_));
  writer_.loop(groups, [&](const Expr& group) {
    const auto lead = [&](const Expr& i, const Exprs& best) {
      return extremes(best, writer_.compute(tile_.load(writer_, lanes_at(i * groups + group)))).least;
    };
    leaders.store(writer_, lanes_at(group), writer_.fold(floor_div(vectors, max(groups, 1)), filler_, lanes_, lead));
  });
  const Exprs limit = find_limit(leaders, groups, kept);
  const auto passes = [&](const Exprs& tuple) { return cast(DType::I32, !lexicographic_less(limit, tuple)); };

  const Expr left = writer_.fold(vectors, {0}, 1, [&](const Expr& vector, const Exprs& so_far) {
    const Exprs passing{passes(tile_.load(writer_, lanes_at(vector)))};
    const Expr any = combine_lanes(writer_, combiner_of(ScalarOp::Or, DType::I32), passing)[0];
    return writer_.fold(select(ne(any, 0), 1, 0), so_far, 1, [&](const Expr&, Exprs end) {
      for (int lane = 0; lane < lanes_; ++lane) {
        const Exprs tuple = writer_.compute(tile_.load(writer_, vector * lanes_ + lane));
        tile_.store(writer_, end[0], tuple);
        end = writer_.compute({end[0] + cast(DType::Index, passes(tuple))});
      }
      return end;
    });
  })[0];
  tile_.store(writer_, left + lane_axis(lanes_), filler_);
  return ceil_div(left, lanes_);
}

}  // namespace isorun::compiler::schedule
