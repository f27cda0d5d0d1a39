#pragma once

#include "compiler/ir/expr/expr.h"

namespace isorun::compiler {

/// What passes have learnt of a contraction, or the user has allowed. A schedule may use or ignore each.
struct ContractionHints {
  /// Allows a method, such as Winograd's, whose rounding errors pass between neighbouring windows. It is an F32 over
  /// the inner axes: the typical size there of the right operand, which is constant.
  Expr weight_scale;
  /// Whether the right operand is constant integers, none larger in size than kSmallWeight.
  bool has_small_weights = false;
  /// Whether F32 operands may be rounded to TF32.
  bool may_round_to_tf32 = false;
  /// Whether the left operand may be rounded to 8-bit integers, with a scale for every 32 neighbours or fewer.
  bool may_round_to_int8 = false;
};

/// Each hint after a space; "" if there are none.
std::string to_string(const ContractionHints& hints);

}  // namespace isorun::compiler
