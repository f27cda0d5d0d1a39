#include "compiler/ops/selection.h"

#include <cmath>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::ops {
namespace {

/// To find the best few of a long row, it is first cut into groups of this size.
constexpr int64_t kGroupSize = 32;

/// A type that holds the numbers from 0 to `extent`.
DType place_type(Builder& b, const Expr& extent) { return likely(b, le(extent, INT32_MAX)) ? DType::I32 : DType::I64; }

Expr sort_key(const Expr& x) { return x.type() == DType::Bool ? cast(DType::U8, x) : widen(x); }

Expr precedes(const Expr& first, const Expr& second) {
  if (!is_float(first.type())) return lt(first, second);
  return lt(first, second) | (math::is_nan(second) & !math::is_nan(first));
}

Expr ranks_before(const Expr& first, const Expr& second, bool greatest) {
  return greatest ? precedes(second, first) : precedes(first, second);
}

/// `entry` gives a sort key and a place.
Ranking rank_rows(Builder& b, const Shape& shape, bool greatest, FunctionRef<Exprs(const Position&)> entry) {
  const auto before = [&](const Exprs& first, const Exprs& second) {
    return ranks_before(first[0], second[0], greatest);
  };
  const Tensors sorted = b.sort(shape, before, entry);
  return {sorted[0], sorted[1]};
}

Tensor places_along(Builder& b, const Shape& shape) {
  const DType type = place_type(b, shape.back());
  return b.map(shape, [&](const Position& p) { return cast(type, p.back()); });
}

/// The first `count` of each row once it is sorted.
Ranking best_of(Builder& b, const Ranking& rows, const Expr& count, bool greatest) {
  const Ranking ranked = rank_rows(b, rows.values.shape, greatest,
                                   [&](const Position& p) { return Exprs{rows.values.at(p), rows.places.at(p)}; });
  const int last = rows.values.rank() - 1;
  return {slice_axis(b, ranked.values, last, {0, count}), slice_axis(b, ranked.places, last, {0, count})};
}

/// Shorter rows that still hold the best `count` of each row of `keys`, in their old order: those can only lie in the
/// `count` groups whose own best rank first.
Ranking shortlist(Builder& b, const Tensor& keys, const Expr& count, bool greatest) {
  const int last = keys.rank() - 1;
  // The filler ranks last and lies last, so it never displaces an element.
  const Expr filler = !greatest && is_float(keys.type)
                          ? constant(keys.type, NAN)
                          : tensor::identity_of(greatest ? ScalarOp::Max : ScalarOp::Min, keys.type);
  const auto key_at = [&](const Position& p, const Expr& place) {
    const Expr exists = lt(place, keys.shape[last]);
    return select(exists, keys.at(replaced(p, last, place), exists), filler);
  };
  const auto better = [&](const Exprs& first, const Exprs& second) {
    return Exprs{select(ranks_before(second[0], first[0], greatest), second[0], first[0])};
  };
  const Shape groups = replaced(keys.shape, last, ceil_div(keys.shape[last], kGroupSize));
  const Tensor peaks = b.reduce(groups, {kGroupSize}, {{filler}, better}, [&](const Position& p, const Position& k) {
    return Exprs{key_at(p, p[last] * kGroupSize + k[0])};
  })[0];
  const Expr kept = min(count, groups[last]);
  const Tensor by_rank = best_of(b, {peaks, places_along(b, groups)}, kept, greatest).places;
  const Tensor chosen = best_of(b, {by_rank, by_rank}, kept, false).values;

  const DType type = place_type(b, groups[last] * kGroupSize);
  const Tensor places = b.map(replaced(keys.shape, last, kept * kGroupSize), [&](const Position& p) {
    const Expr group = cast(type, chosen.at(replaced(p, last, floor_div(p[last], kGroupSize))));
    return group * kGroupSize + cast(type, floor_mod(p[last], kGroupSize));
  });
  return {b.map(places.shape, [&](const Position& p) { return key_at(p, place_at(places, p)); }), places};
}

/// The order of the rows of a matrix. Stable sorts by each column, from the last, give the lexicographic one.
Tensor order_rows(Builder& b, const Tensor& rows) {
  const Shape list{rows.shape[0]};
  return repeat(b, rows.shape[1], {places_along(b, list)}, [&](const Expr& trip, const Tensors& order) {
    return Tensors{rank_rows(b, list, false, [&](const Position& p) {
                     return Exprs{sort_key(rows.at({place_at(order[0], p), rows.shape[1] - 1 - trip})), order[0].at(p)};
                   }).places};
  })[0];
}

/// result[order[i]] = value(i), for a permutation `order`.
Tensor unpermute(Builder& b, const Tensor& order, FunctionRef<Expr(const Position&)> value) {
  return b.scatter(
      zeros(b, order.type, order.shape), order.shape, {}, [](const Expr&, const Expr& update) { return update; },
      [&](const Position& p, const Position&) {
        return tensor::Write{0, {place_at(order, p)}, cast(order.type, value(p)), boolean(true)};
      });
}

Tensor permuted(Builder& b, const Tensor& x, const Tensor& order, int axis = 0) {
  return b.map(replaced(x.shape, axis, order.shape[0]),
               [&](const Position& p) { return x.at(replaced(p, axis, place_at(order, {p[axis]}))); });
}

/// The offsets at which `counts`, a running count over a list, rises.
Tensor rises(Builder& b, const Tensor& counts) {
  const Expr length = counts.shape[0];
  const Tensor last = b.map({}, [&](const Position&) { return counts.at({length - 1}, gt(length, 0)); });
  const Expr total = b.read_ints(last, {0, std::min(length.interval().high, kMaxExtent)})[0];
  return b.scatter(
      zeros(b, counts.type, {total}), {length}, {}, [](const Expr&, const Expr& update) { return update; },
      [&](const Position& p, const Position&) {
        const Expr earlier = counts.at({p[0] - 1}, gt(p[0], 0));
        return tensor::Write{0, {cast(DType::Index, earlier)}, cast(counts.type, p[0]), lt(earlier, counts.at(p))};
      });
}

}  // namespace

Tensor running_count(Builder& b, const Shape& shape, FunctionRef<Expr(const Position&)> is_chosen) {
  const DType type = place_type(b, shape.back());
  const auto add = [](const Exprs& sum, const Exprs& next) { return Exprs{sum[0] + next[0]}; };
  return b.scan(shape, {{constant(type, 0)}, add},
                [&](const Position& p) { return Exprs{cast(type, is_chosen(p))}; })[0];
}

Tensor chosen_offsets(Builder& b, const Shape& shape, FunctionRef<Expr(const Position&)> is_chosen) {
  const Tensor flags = reshape(b, b.map(shape, is_chosen), {product(shape)});
  return rises(b, running_count(b, flags.shape, [&](const Position& p) { return flags.at(p); }));
}

Tensor non_zero(Builder& b, const Tensor& x) {
  const Tensor offsets = chosen_offsets(b, x.shape, [&](const Position& p) { return cast(DType::Bool, x.at(p)); });
  if (x.rank() == 0) return zeros(b, DType::I64, {0, offsets.shape[0]});
  return b.map({x.rank(), offsets.shape[0]}, [&](const Position& p) {
    return cast(DType::I64, pick(delinearize(place_at(offsets, {p[1]}), x.shape), p[0]));
  });
}

Tensor compress(Builder& b, const Tensor& x, const Tensor& condition, int axis) {
  require_type(condition, DType::Bool, "the condition");
  require_rank(condition, 1, "the condition");
  const Shape both{min(condition.shape[0], x.shape[axis])};
  return permuted(b, x, chosen_offsets(b, both, [&](const Position& p) { return condition.at(p); }), axis);
}

Ranking top_k(Builder& b, const Tensor& x, int axis, const Expr& count, bool greatest) {
  b.check(ge(count, 0) & le(count, x.shape[axis]), "cannot take the top {} of {} elements", {count, x.shape[axis]});
  const int last = x.rank() - 1;
  const Tensor keys = unary(b, move_axis(b, x, axis, last), [](const Expr& e) { return sort_key(e); });
  // Dynamic sizes are taken to be large, where a shortlist saves much, rather than small, where it costs little.
  const bool wants_few = count != keys.shape[last] && !le(keys.shape[last], count * kGroupSize * 2).is_true();
  const Ranking rows = wants_few ? shortlist(b, keys, count, greatest) : Ranking{keys, places_along(b, keys.shape)};
  const Ranking best = best_of(b, rows, count, greatest);
  return {convert(b, move_axis(b, best.values, last, axis), x.type), move_axis(b, best.places, last, axis)};
}

Distinct unique(Builder& b, const Tensor& x, int axis, bool sorted) {
  const Tensor rows = flatten(b, move_axis(b, x, axis, 0), 1);
  const Shape list{rows.shape[0]};
  const Tensor order = order_rows(b, rows);
  const Tensor differs = b.reduce(ScalarOp::Or, list, {rows.shape[1]}, [&](const Position& p, const Position& k) {
    const auto key = [&](const Expr& i) { return sort_key(rows.at({place_at(order, {i}), k[0]})); };
    return precedes(key(max(p[0] - 1, 0)), key(p[0]));
  });
  const Tensor runs = running_count(b, list, [&](const Position& p) { return eq(p[0], 0) | differs.at(p); });
  const Tensor starts = rises(b, runs);

  Tensor firsts = permuted(b, order, starts);
  Tensor inverse = unpermute(b, order, [&](const Position& p) { return runs.at(p) - 1; });
  Tensor counts = b.map(starts.shape, [&](const Position& p) {
    const Expr has_next = lt(p[0] + 1, starts.shape[0]);
    return select(has_next, starts.at({p[0] + 1}, has_next), cast(starts.type, list[0])) - starts.at(p);
  });
  if (!sorted) {
    const Ranking by_first = top_k(b, firsts, 0, firsts.shape[0], false);
    firsts = by_first.values;
    counts = permuted(b, counts, by_first.places);
    inverse = permuted(b, unpermute(b, by_first.places, [](const Position& p) { return p[0]; }), inverse);
  }
  return {permuted(b, x, firsts, axis), convert(b, firsts, DType::I64), convert(b, inverse, DType::I64),
          convert(b, counts, DType::I64)};
}

}  // namespace isorun::compiler::ops
