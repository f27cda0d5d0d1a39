#pragma once

#include "compiler/ops/dimensions.h"

namespace isorun::compiler::ops {

/// The most dimensions that an item of a PackedList may have.
inline constexpr int kMaxItemRank = 8;

/// A list of tensors whose length and shapes are only known at run time, as two ordinary tensors. Any change but
/// appending copies it.
struct PackedList {
  /// The elements of all items, one item after the other.
  Tensor values;
  /// I64 [length, kMaxItemRank]: each item's shape, filled up with -1.
  Tensor shapes;
  /// Bit r is set if an item may have rank r.
  uint32_t ranks = 0;
  /// I64 [length], or undefined: where each item ends in `values`. With it, finding an item takes constant time.
  Tensor ends = {};

  const Expr& length() const { return shapes.shape[0]; }
};

/// `list`, with its `ends`.
PackedList with_ends(Builder& b, PackedList list);

PackedList pack(Builder& b, DType type, const Tensors& items);

/// `x` cut along `axis` into parts of `size`; the last may be smaller. Without `keep_axis`, `size` is 1.
PackedList pack_parts(Builder& b, const Tensor& x, int axis, const Expr& size, bool keep_axis);

// Places are host values that the caller has checked. Reading items needs them all to have one rank.

Tensor item_at(Builder& b, const PackedList& list, const Expr& place);
PackedList insert_item(Builder& b, const PackedList& list, const Expr& place, const Tensor& item);
PackedList erase_item(Builder& b, const PackedList& list, const Expr& place);
/// Joins the items along `axis`, negative from the end, which with `is_new` is a new one.
Tensor concat_items(Builder& b, const PackedList& list, int64_t axis, bool is_new);

}  // namespace isorun::compiler::ops
