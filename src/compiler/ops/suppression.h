#pragma once

#include "compiler/ops/dimensions.h"

namespace isorun::compiler::ops {

/// The settings are scalars, and may come from data.
struct Suppression {
  /// Boxes are a centre and a size; otherwise two opposite corners.
  bool has_centers = false;
  /// I64: the most boxes to keep of each class.
  Expr limit;
  /// A box goes if its intersection over union with a better one that stays is greater than this.
  Expr most_overlap;
  /// Only greater scores count. Undefined if all do.
  Expr score_threshold;
};

/// Greedy non-maximum suppression of `boxes`, [batch, count, 4], for each class of `scores`, [batch, classes, count].
/// Gives I64 [kept, 3]: sample, class and box, by sample, then class, then falling score.
Tensor suppress_overlaps(Builder& b, const Tensor& boxes, const Tensor& scores, const Suppression& how);

}  // namespace isorun::compiler::ops
