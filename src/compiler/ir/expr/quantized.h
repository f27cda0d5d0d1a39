#pragma once

#include "compiler/ir/expr/expr.h"

namespace isorun::compiler {

/// Two products of a U8 with integers no larger than this have a sum that fits I16.
inline constexpr int kSmallWeight = 64;

/// An element that is (value - zero_point) * scale, where `value` is an integer of at most 8 bits.
struct Quantized {
  Expr value;
  /// Of `value`.
  Interval range;
  /// Either may be undefined. An integer `zero_point` is given before it is widened.
  Expr zero_point;
  Expr scale;

  /// Whether `zero_point`, if there is one, is a value that `value` could have.
  bool has_plain_zero_point() const;
  /// `zero_point` as `type`, or 0.
  Expr zero_point_as(DType type) const;
};

/// Takes apart an F32, I32, I16 or narrower element of that form.
std::optional<Quantized> match_quantized(const Expr& element);

}  // namespace isorun::compiler
