#include "compiler/ops/selection.h"

#include <cmath>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/combiner.h"
#include "compiler/ir/expr/rewrite.h"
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

/// The first `count` of each row of `shape`, in the order of `entry`: an ordered integer, and then a place.
Tensor best_places(Builder& b, const Shape& shape, const Expr& count, FunctionRef<Exprs(const Position&)> entry) {
  return b.sort(shape, [](const Exprs& x, const Exprs& y) { return lexicographic_less(x, y); }, entry, count)[1];
}

/// The places of the `count` least keys of each row, the least first.
Tensor least_places(Builder& b, const Shape& shape, const Expr& count, FunctionRef<Expr(const Position&)> key) {
  const DType type = place_type(b, shape.back());
  return best_places(b, shape, count, [&](const Position& p) { return Exprs{key(p), cast(type, p.back())}; });
}

/// The same from a shortlist: they can only lie in the `count` groups whose own least keys rank first.
Tensor least_places_by_groups(Builder& b, const Shape& shape, const Expr& count,
                              FunctionRef<Expr(const Position&)> key) {
  const int last = static_cast<int>(shape.size()) - 1;
  // The filler ranks last and lies last, so it never displaces an element.
  const auto key_at = [&](const Position& p, const Expr& place) {
    const Expr exists = lt(place, shape[last]);
    const Expr found = predicated(key(replaced(p, last, place)), exists);
    return select(exists, found, tensor::identity_of(ScalarOp::Min, found.type()));
  };
  const Shape groups = replaced(shape, last, ceil_div(shape[last], kGroupSize));
  const Tensor peaks = b.reduce(ScalarOp::Min, groups, {kGroupSize}, [&](const Position& p, const Position& k) {
    return key_at(p, p[last] * kGroupSize + k[0]);
  });
  const Tensor chosen = least_places(b, groups, count, [&](const Position& p) { return peaks.at(p); });
  const auto place = [&](const Position& p) {
    return place_at(chosen, sublist(p, 0, last + 1)) * kGroupSize + p.back();
  };
  const Shape by_group = joined(chosen.shape, {kGroupSize});
  const Tensor keys = b.stored_map(by_group, [&](const Position& p) { return key_at(erased(p, last), place(p)); });
  const DType type = place_type(b, shape[last]);
  return best_places(b, replaced(shape, last, count * kGroupSize), count, [&](const Position& p) {
    const Position entry = joined(replaced(p, last, floor_div(p[last], kGroupSize)), {floor_mod(p[last], kGroupSize)});
    const Expr start = cast(type, chosen.at(erased(entry, last + 1))) * kGroupSize;
    return Exprs{keys.at(entry), start + cast(type, entry.back())};
  });
}

Tensor permuted(Builder& b, const Tensor& x, const Tensor& order, int axis = 0) {
  return b.map(replaced(x.shape, axis, order.shape[0]),
               [&](const Position& p) { return x.at(replaced(p, axis, place_at(order, {p[axis]}))); });
}

/// The order of a list of ordered integers. Long ones often fit 32 bits, which sort much faster.
Tensor order_keys(Builder& b, const Tensor& keys) {
  const auto order_as = [&](DType type) {
    return Tensors{
        least_places(b, keys.shape, keys.shape[0], [&](const Position& p) { return cast(type, keys.at(p)); })};
  };
  if (keys.type == DType::I32) return order_as(DType::I32)[0];
  const Tensor fits = b.reduce(ScalarOp::And, {}, keys.shape, [&](const Position&, const Position& p) {
    return ge(keys.at(p), INT32_MIN) & le(keys.at(p), INT32_MAX);
  });
  return b.branch(
      read_condition(b, fits), [&] { return order_as(DType::I32); }, [&] { return order_as(DType::I64); })[0];
}

/// The order of the rows of a matrix. Stable sorts by each column, from the last, give the lexicographic one.
Tensor order_rows(Builder& b, const Tensor& rows) {
  const Shape list{rows.shape[0]};
  const DType type = place_type(b, list[0]);
  const Tensor unsorted = b.map(list, [&](const Position& p) { return cast(type, p[0]); });
  return repeat(b, rows.shape[1], {unsorted}, [&](const Expr& trip, const Tensors& order) {
    const Tensor keys = b.map(list, [&](const Position& p) {
      return ordered_integer(rows.at({place_at(order[0], p), rows.shape[1] - 1 - trip}));
    });
    return Tensors{permuted(b, order[0], order_keys(b, keys))};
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

Expr ordered_integer(const Expr& x) {
  const Expr wide = widen(x);
  const DType type = byte_size(wide.type()) > 4 ? DType::I64 : DType::I32;
  const Expr highest = constant_bits(type, highest_value(type));
  if (is_float(wide.type())) {
    const Expr bits = bitcast(type, wide);
    const Expr magnitude = bits & highest;
    const Expr is_nan = gt(magnitude, bitcast(type, constant(wide.type(), INFINITY)));
    return select(is_nan, highest, select(lt(bits, 0), -magnitude, magnitude));
  }
  if (wide.type() != DType::U32 && wide.type() != DType::U64) return cast(type, wide);
  return bitcast(type, wide) ^ constant_bits(type, lowest_value(type));
}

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
  const Tensor rows = move_axis(b, x, axis, last);
  const auto key = [&](const Position& p) { return ordered_integer(rows.at(p)) ^ (greatest ? -1 : 0); };
  const Expr wants_few = count == rows.shape[last] ? boolean(false) : gt(rows.shape[last], count * kGroupSize * 4);
  // Inside a branch more is known of the length, so its places may be narrower than the other's.
  const DType type = place_type(b, rows.shape[last]);
  const Tensor places = b.branch(
      wants_few, [&] { return Tensors{convert(b, least_places_by_groups(b, rows.shape, count, key), type)}; },
      [&] { return Tensors{convert(b, least_places(b, rows.shape, count, key), type)}; })[0];
  const Tensor values =
      b.map(places.shape, [&](const Position& p) { return rows.at(replaced(p, last, place_at(places, p))); });
  return {move_axis(b, values, last, axis), move_axis(b, places, last, axis)};
}

Distinct unique(Builder& b, const Tensor& x, int axis, bool sorted) {
  const Tensor rows = flatten(b, move_axis(b, x, axis, 0), 1);
  const Shape list{rows.shape[0]};
  const Tensor order = order_rows(b, rows);
  const Tensor differs = b.reduce(ScalarOp::Or, list, {rows.shape[1]}, [&](const Position& p, const Position& k) {
    const auto key = [&](const Expr& i) { return ordered_integer(rows.at({place_at(order, {i}), k[0]})); };
    return ne(key(max(p[0] - 1, 0)), key(p[0]));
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
