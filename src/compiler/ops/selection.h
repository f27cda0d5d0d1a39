#pragma once

#include "compiler/ops/dimensions.h"

/// Operators that pick elements by their values. They order NaN after every number, and as equal to itself.
namespace isorun::compiler::ops {

/// An I32 or I64 that is ordered as the element `x` is. Both zeros give 0, and NaN gives the greatest.
Expr ordered_integer(const Expr& x);

/// How many of the elements up to and including each one, along the last dimension of `shape`, are chosen.
Tensor running_count(Builder& b, const Shape& shape, FunctionRef<Expr(const Position&)> is_chosen);

/// The row-major offsets of the chosen positions of `shape`, in order. Their number is read back at run time.
Tensor chosen_offsets(Builder& b, const Shape& shape, FunctionRef<Expr(const Position&)> is_chosen);

/// I64 [rank, count]: the positions of the elements that are not zero.
Tensor non_zero(Builder& b, const Tensor& x);

/// The parts along `axis` for which `condition`, a list of Bool, holds. Those past the end of either are dropped.
Tensor compress(Builder& b, const Tensor& x, const Tensor& condition, int axis);

/// Elements in order, and the places they came from, as integers of 32 or 64 bits.
struct Ranking {
  Tensor values;
  Tensor places;
};

/// The `count` greatest or least elements along `axis`. Of equal ones the first comes first.
Ranking top_k(Builder& b, const Tensor& x, int axis, const Expr& count, bool greatest);

/// The lists are I64.
struct Distinct {
  Tensor parts;
  /// For each of `parts`: where it first occurs.
  Tensor firsts;
  /// For each part of the input: its place among `parts`.
  Tensor inverse;
  Tensor counts;
};

/// The distinct parts along `axis`, in lexicographic order if `sorted`, else in order of first occurrence.
Distinct unique(Builder& b, const Tensor& x, int axis, bool sorted);

/// An element of one of the tensors of places that these functions give, for use in a position.
inline Expr place_at(const Tensor& places, const Position& position) { return cast(DType::Index, places.at(position)); }

}  // namespace isorun::compiler::ops
