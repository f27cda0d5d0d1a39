#pragma once

#include "compiler/schedule/plan.h"

namespace isorun::compiler::schedule {

/// What an attention's score says about a query and a key, whatever their product is. The conditions are Bools.
struct Mask {
  /// The score is minus infinity, or has been set or lowered to about the lowest F16 or less.
  Expr is_hidden;
  /// It has not been lowered by half as much. Beside such a key, a hidden one has no weight.
  Expr is_clear;
  /// It is `plain_score`, which reads no mask.
  Expr is_plain;
  Expr plain_score;
  /// Whether all that is hidden is minus infinity, and so has no weight even in a row with no clear key.
  bool is_outright = true;
};

Mask find_mask(const Attention& group);

/// The keys from `first` up to `end`. There are none if that is not greater.
struct KeySpan {
  Expr first;
  Expr end;
};

/// The keys for which `condition` holds, where a formula gives them, as it does for a causal or a sliding window.
std::optional<KeySpan> span_where(const Expr& condition, const Expr& key);

}  // namespace isorun::compiler::schedule
