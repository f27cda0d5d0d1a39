#pragma once

#include "compiler/ops/dimensions.h"

namespace isorun::compiler::ops {

/// A set of dimensions to reduce over. Where the set is only known at run time, a dimension is both kept and reduced,
/// with extent 1 on the side where it does not belong.
class Reduction {
 public:
  /// `axes` are Index host values, negative from the end.
  Reduction(Builder& b, const Shape& shape, const Exprs& axes);

  /// Folds `element`, a function of a position in the whole shape. The result keeps the reduced dimensions, as 1.
  Tensor fold(ScalarOp op, FunctionRef<Expr(const Position&)> element) const;
  /// The sum of `element` over the number of elements.
  Tensor mean(FunctionRef<Expr(const Position&)> element) const;
  /// The logarithm of the sum of `element`, a float. It is accurate even if one term is 1 and the others are tiny.
  Tensor log_of_sum(FunctionRef<Expr(const Position&)> element) const;
  /// The element of a result of `fold` that `position`, in the whole shape, went into.
  Expr at(const Tensor& folded, const Position& position) const;
  /// A result of `fold` without the reduced dimensions.
  Tensor drop_axes(const Tensor& folded) const;
  /// How many elements go into each one of the result.
  Expr count() const { return product(inner_); }

 private:
  Builder& b_;
  Exprs axes_;
  /// For each dimension: 1 if it is kept, else 0.
  Exprs is_kept_;
  Shape kept_;
  Shape inner_;
  std::vector<int> inner_dimensions_;
};

enum class Reducer : uint8_t { Sum, Mean, Product, Min, Max, L1, L2, SumSquare, LogSum, LogSumExp };

/// Storage-only types are reduced in their compute type. Min and Max also take Bool.
Tensor reduce(Builder& b, Reducer reducer, const Tensor& x, const Exprs& axes, bool keep_dimensions);

/// The I64 position of the greatest or least element along `axis`, which is removed. Of equal ones it is the first, or
/// with `last` the last. A NaN wins.
Tensor arg_extreme(Builder& b, const Tensor& x, int axis, bool greatest, bool last);

/// Running sums or products along `axis`, an Index host value. With `exclusive`, an element is left out of its own.
Tensor cumulate(Builder& b, ScalarOp op, const Tensor& x, const Expr& axis, bool exclusive, bool backward);
/// The logarithms of the running sums of the exponentials, none of which overflows.
Tensor log_cumulative_sum_exp(Builder& b, const Tensor& x, int axis);

}  // namespace isorun::compiler::ops
