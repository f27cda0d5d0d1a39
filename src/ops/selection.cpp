#include "ops/selection.h"

#include <cmath>

#include "expr/affine.h"
#include "expr/rewrite.h"
#include "math/functions.h"
#include "ops/control_flow.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reshape.h"

namespace isorun::ops {
namespace {

/// A long row is ranked in groups of this size, of which only the best few go on.
constexpr int64_t kGroupSize = 1024;
constexpr int64_t kMostKeptOfGroup = kGroupSize / 4;

/// A type that holds the numbers from 0 to `extent`.
DType place_type(Builder& b, const Expr& extent) { return likely(b, le(extent, INT32_MAX)) ? DType::I32 : DType::I64; }

Expr sort_key(const Expr& x) { return x.type() == DType::Bool ? cast(DType::U8, x) : widen(x); }

Expr precedes(const Expr& first, const Expr& second) {
  if (!is_float(first.type())) return lt(first, second);
  return lt(first, second) | (math::is_nan(second) & !math::is_nan(first));
}

/// `entry` gives a sort key and a place.
Ranking rank_rows(Builder& b, const Shape& shape, bool greatest, FunctionRef<Exprs(const Position&)> entry) {
  const auto before = [&](const Exprs& first, const Exprs& second) {
    return greatest ? precedes(second[0], first[0]) : precedes(first[0], second[0]);
  };
  const Tensors sorted = b.sort(shape, before, entry);
  return {sorted[0], sorted[1]};
}

/// Shorter rows that still hold the best `count` of each row, with equal elements in their old order.
Ranking shortlist(Builder& b, const Ranking& rows, int64_t count, bool greatest) {
  const int last = rows.values.rank() - 1;
  const DType type = rows.values.type;
  const Expr length = rows.values.shape[last];
  const Shape groups = replaced(rows.values.shape, last, ceil_div(length, kGroupSize));
  // The filler ranks last and lies last, so it never displaces an element.
  const Expr filler = !greatest && is_float(type) ? constant(type, NAN)
                                                  : tensor::identity_of(greatest ? ScalarOp::Max : ScalarOp::Min, type);
  const Ranking ranked = rank_rows(b, joined(groups, {kGroupSize}), greatest, [&](const Position& p) {
    const Position source = joined(sublist(p, 0, last), {p[last] * kGroupSize + p[last + 1]});
    const Expr exists = lt(source[last], length);
    return Exprs{select(exists, rows.values.at(source, exists), filler), rows.places.at(source, exists)};
  });
  const auto best = [&](const Tensor& x) {
    return reshape(b, slice_axis(b, x, last + 1, {0, count}), replaced(groups, last, groups[last] * count));
  };
  return {best(ranked.values), best(ranked.places)};
}

Tensor places_along(Builder& b, const Shape& shape) {
  const DType type = place_type(b, shape.back());
  return b.map(shape, [&](const Position& p) { return cast(type, p.back()); });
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
  Ranking rows{keys, places_along(b, keys.shape)};
  if (const int64_t few = count.as_int().value_or(0); few > 0 && few <= kMostKeptOfGroup) {
    while (estimate(rows.values.shape[last]) > 2 * kGroupSize) rows = shortlist(b, rows, few, greatest);
  }
  const Ranking ranked = rank_rows(b, rows.values.shape, greatest,
                                   [&](const Position& p) { return Exprs{rows.values.at(p), rows.places.at(p)}; });
  const auto best = [&](const Tensor& all) { return move_axis(b, slice_axis(b, all, last, {0, count}), last, axis); };
  return {convert(b, best(ranked.values), x.type), best(ranked.places)};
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

}  // namespace isorun::ops
