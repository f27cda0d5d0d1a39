#pragma once

#include "compiler/ir/expr/expr.h"

namespace isorun::compiler::schedule {

/// The three linear maps by which `outputs` neighbouring sums over a window of `taps` take only `points()` products:
/// sums = finish(weights(w) * inputs(x)), element by element.
///
/// They evaluate polynomials at 0, at pairs of opposite numbers and at infinity, so `points()` is 4, 6 or 8.
class ToomCook {
 public:
  ToomCook(int outputs, int taps);

  int outputs() const { return outputs_; }
  int taps() const { return taps_; }
  int points() const { return outputs_ + taps_ - 1; }

  /// From `points()` neighbouring inputs.
  Exprs inputs(const Exprs& values) const;
  /// From `taps()` weights.
  Exprs weights(const Exprs& values) const;
  /// What `weights` multiplies one tap by, at a point that is only known at run time.
  Expr weight_factor(const Expr& point, int tap, DType type) const;
  /// From `points()` products. Integers, which take 4 points, give twice the sums, so that all factors are whole.
  Exprs finish(const Exprs& products) const;

 private:
  using Row = std::vector<double>;

  int outputs_;
  int taps_;
  /// One row for each point.
  std::vector<Row> inputs_;
  std::vector<Row> weights_;
  std::vector<Row> finish_;
};

}  // namespace isorun::compiler::schedule
