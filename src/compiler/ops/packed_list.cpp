#include "compiler/ops/packed_list.h"

#include <bit>

#include "compiler/ir/expr/affine.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::ops {
namespace {

Exprs shape_row(Shape shape) {
  if (std::ssize(shape) > kMaxItemRank) user_error("a list's items may have at most {} dimensions", kMaxItemRank);
  shape.resize(kMaxItemRank, -1);
  return shape;
}

int item_rank(const PackedList& list) {
  if (!std::has_single_bit(list.ranks)) user_error("the items of this list do not have one known rank");
  return std::countr_zero(list.ranks);
}

Expr size_of_item(const PackedList& list, const Expr& place) {
  Expr count = int_constant(DType::I64, 1);
  for (int d = 0; d < kMaxItemRank; ++d) count = count * abs(list.shapes.at({place, d}));
  return count;
}

/// Where the item at `place` starts. The shapes may come from the user, so they are not trusted.
Expr start_of(Builder& b, const PackedList& list, const Expr& place) {
  if (place == list.length()) return list.values.shape[0];
  if (place.as_int() == 0) return 0;
  const auto size = [&](const Position&, const Position& item) { return size_of_item(list, item[0]); };
  const Expr start =
      list.ends.defined() ? list.ends.at({place - 1}, gt(place, 0)) : b.reduce(ScalarOp::Add, {}, {place}, size).at({});
  return min(read_size(b, start), list.values.shape[0]);
}

Tensor item_from(Builder& b, const PackedList& list, const Expr& place, const Expr& start) {
  const int rank = item_rank(list);
  const Exprs row = b.read_ints(
      b.map({kMaxItemRank}, [&](const Position& d) { return clamp(list.shapes.at({place, d[0]}), -1, kMaxExtent); }),
      {-1, kMaxExtent});
  Shape shape;
  Expr has_rank = boolean(true);
  for (int d = 0; d < kMaxItemRank; ++d) {
    has_rank = has_rank & (d < rank ? ge(row[d], 0) : lt(row[d], 0));
    if (d < rank) shape.push_back(max(row[d], 0));
  }
  b.check(has_rank, "item {} of the list does not have {} dimensions", {place, rank});
  b.check(le(start + product(shape), list.values.shape[0]), "the list's shapes have more elements than its values");
  return b.map(shape, [&](const Position& p) { return list.values.at({start + linearize(p, shape)}); });
}

/// `x` with its rows from `first` up to `end` replaced by `rows`.
Tensor splice(Builder& b, const Tensor& x, const Expr& first, const Expr& end, const Tensors& rows) {
  Tensors parts{slice_axis(b, x, 0, {0, first})};
  parts.insert(parts.end(), rows.begin(), rows.end());
  parts.push_back(slice_axis(b, x, 0, {end, x.shape[0] - end}));
  return concat(b, parts, 0);
}

/// The fast way to join items that must all have one shape.
Tensor stack_items(Builder& b, const PackedList& list, const Shape& shape, int axis) {
  const Tensor alike = b.reduce(ScalarOp::And, {}, list.shapes.shape, [&](const Position&, const Position& p) {
    return eq(list.shapes.at(p), list.shapes.at({0, p[1]}));
  });
  const Shape stacked = inserted(shape, 0, list.length());
  b.check(read_condition(b, alike) & eq(product(stacked), list.values.shape[0]), "the items differ in shape");
  return move_axis(b, reshape(b, list.values, stacked), 0, axis);
}

/// Items that are joined along their first dimension already lie as the result does. `shape` is the first one's.
Tensor join_first_dimension(Builder& b, const PackedList& list, const Shape& shape) {
  const Tensor alike = b.reduce(ScalarOp::And, {}, list.shapes.shape, [&](const Position&, const Position& p) {
    return select(eq(p[1], 0), ge(list.shapes.at(p), 0), eq(list.shapes.at(p), list.shapes.at({0, p[1]})));
  });
  const Tensor rows = b.reduce(ScalarOp::Add, {}, {list.length()},
                               [&](const Position&, const Position& item) { return list.shapes.at({item[0], 0}); });
  const Shape whole = replaced(shape, 0, read_size(b, rows.at({})));
  b.check(read_condition(b, alike) & eq(product(whole), list.values.shape[0]), "the items differ in shape");
  return reshape(b, list.values, whole);
}

}  // namespace

PackedList with_ends(Builder& b, PackedList list) {
  const auto add = [](const Exprs& sum, const Exprs& next) { return Exprs{sum[0] + next[0]}; };
  list.ends = b.scan({list.length()}, {{int_constant(DType::I64, 0)}, add},
                     [&](const Position& p) { return Exprs{size_of_item(list, p[0])}; })[0];
  return list;
}

PackedList pack(Builder& b, DType type, const Tensors& items) {
  Tensors flat{zeros(b, type, {0})};
  Exprs rows;
  uint32_t ranks = 0;
  for (const Tensor& item : items) {
    flat.push_back(reshape(b, item, {item.elements()}));
    rows = joined(std::move(rows), shape_row(item.shape));
    ranks |= 1U << item.rank();
  }
  return {concat(b, flat, 0), b.from_elements(DType::I64, {items.size(), kMaxItemRank}, rows), ranks};
}

PackedList pack_parts(Builder& b, const Tensor& x, int axis, const Expr& size, bool keep_axis) {
  const Expr& extent = x.shape[axis];
  const auto shape_of = [&](const Expr& part) {
    return replaced(x.shape, axis, keep_axis ? min(size, extent - part * size) : 1);
  };
  const Expr full = product(replaced(x.shape, axis, size));
  const auto element = [&](const Position& p) {
    const Expr part = floor_div(p[0], full);
    const Position within = delinearize(floor_mod(p[0], full), shape_of(part));
    return x.at(replaced(within, axis, part * size + within[axis]));
  };
  const Shape flat{x.elements()};
  // Slices, and parts of the first dimension, are each in one piece once their axis comes first.
  const bool stays_in_order = size.as_int() == 1 || product(sublist(x.shape, 0, axis)).as_int() == 1;
  const Tensor values = stays_in_order ? reshape(b, move_axis(b, x, axis, 0), flat) : b.map(flat, element);
  const Tensor shapes = b.map({ceil_div(extent, size), kMaxItemRank}, [&](const Position& p) {
    return cast(DType::I64, pick(shape_row(keep_axis ? shape_of(p[0]) : erased(x.shape, axis)), p[1]));
  });
  return with_ends(b, {values, shapes, 1U << (x.rank() - (keep_axis ? 0 : 1))});
}

Tensor item_at(Builder& b, const PackedList& list, const Expr& place) {
  return item_from(b, list, place, start_of(b, list, place));
}

PackedList insert_item(Builder& b, const PackedList& list, const Expr& place, const Tensor& item) {
  const PackedList added = pack(b, list.values.type, {item});
  const Expr start = start_of(b, list, place);
  const Tensor values = splice(b, list.values, start, start, {added.values});
  return {values, splice(b, list.shapes, place, place, {added.shapes}), list.ranks | added.ranks};
}

PackedList erase_item(Builder& b, const PackedList& list, const Expr& place) {
  const Expr start = start_of(b, list, place);
  const Tensor values = splice(b, list.values, start, max(start, start_of(b, list, place + 1)), {});
  return {values, splice(b, list.shapes, place, place + 1, {}), list.ranks};
}

Tensor concat_items(Builder& b, const PackedList& list, int64_t axis, bool is_new) {
  b.check(gt(list.length(), 0), "there is nothing to join");
  const Tensor first = item_at(b, list, 0);
  const int along = normalize_axis(axis, first.rank() + (is_new ? 1 : 0));
  if (is_new) return stack_items(b, list, first.shape, along);
  if (along == 0) return join_first_dimension(b, list, first.shape);
  return repeat(b, list.length() - 1, {first}, [&](const Expr& trip, const Tensors& so_far) {
    return Tensors{concat(b, {so_far[0], item_from(b, list, trip + 1, so_far[0].elements())}, along)};
  })[0];
}

}  // namespace isorun::compiler::ops
