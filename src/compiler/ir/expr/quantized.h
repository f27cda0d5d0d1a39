#pragma once

#include "compiler/ir/expr/expr.h"

namespace isorun::compiler {

/// Two products of a U8 with integers no larger than this have a sum that fits I16.
inline constexpr int kSmallWeight = 64;

/// An element that is (steps - zero) * scale, where `steps` is an integer of at most 8 bits.
struct Quantized {
  Expr steps;
  /// Of `steps`.
  Interval range;
  /// Either may be undefined. An integer `zero` is given before it is widened.
  Expr zero;
  Expr scale;

  /// Whether `zero`, if there is one, is a value that `steps` could have.
  bool has_plain_zero() const;
  /// `zero` as `type`, or 0.
  Expr zero_as(DType type) const;
};

/// Takes apart an F32, I32, I16 or narrower element of that form.
std::optional<Quantized> match_quantized(const Expr& element);

}  // namespace isorun::compiler
