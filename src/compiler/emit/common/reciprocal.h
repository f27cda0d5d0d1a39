#pragma once

#include <optional>

namespace isorun::compiler::emit {

/// A reciprocal in two parts, by which x / divisor is fma(x, high, x * low).
struct Reciprocal {
  float high = 1;
  float low = 0;
};

/// One that rounds to the same whole number as the true quotient does for every x, or else lies with it beyond
/// `largest` in size. Nothing for the few divisors that have none.
std::optional<Reciprocal> reciprocal_for_rounding(float divisor, int largest);

}  // namespace isorun::compiler::emit
