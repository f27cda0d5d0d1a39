#pragma once

#include "compiler/ops/dimensions.h"

/// Reading and writing blocks whose starts come from data, in the general form that XLA has. Indices never count from
/// the end. Lists of dimensions are in range and distinct.
namespace isorun::compiler::ops {

using Dimensions = std::vector<int>;

/// The dimensions below `rank` that are in neither list.
Dimensions other_dimensions(int rank, const Dimensions& first, const Dimensions& second = {});
/// list[d] for each of `dimensions`.
Exprs picked(const Exprs& list, const Dimensions& dimensions);
/// The reverse: sets list[dimensions[i]] to items[i].
void place_items(Exprs& list, const Dimensions& dimensions, const Exprs& items);

/// The block of `sizes` at `starts`, which are integer scalars. A block that would stick out is moved inside.
Tensor read_block(Builder& b, const Tensor& x, const Tensors& starts, const Shape& sizes);
Tensor write_block(Builder& b, const Tensor& x, const Tensors& starts, const Tensor& block);

/// How an operand, a tensor of start indices and a tensor of slices line up. The dimensions of the slices that are
/// not `window` are those of the indices, in order, `index_vector` aside.
struct SliceLayout {
  /// Of the slices: they run along the dimensions of the operand that are neither `collapsed` nor `operand_batch`.
  Dimensions window;
  /// Of the operand: a slice is one element thick there.
  Dimensions collapsed;
  /// Of the operand and of the indices, in pairs that run together.
  Dimensions operand_batch;
  Dimensions indices_batch;
  /// Of the operand: where each coordinate of an index vector points.
  Dimensions indexed;
  /// Of the indices. Their rank stands for a last dimension of size 1.
  int index_vector = 0;
};

/// `sizes` has one for each dimension of `x`. A slice that would stick out is moved inside.
Tensor gather_slices(Builder& b, const Tensor& x, const Tensor& indices, const SliceLayout& layout, const Shape& sizes);

/// Gives new elements of each tensor from the old ones and the updates.
using Combiner = FunctionRef<Exprs(const Exprs&, const Exprs&)>;

/// Elements that fall outside are dropped, and with `drops_windows` the rest of their slices too. With `are_unique` the
/// caller vouches that no two updates meet; otherwise they apply in order.
Tensors scatter_slices(Builder& b, const Tensors& operands, const Tensor& indices, const Tensors& updates,
                       const SliceLayout& layout, Combiner combine, bool are_unique, bool drops_windows = false);

}  // namespace isorun::compiler::ops
