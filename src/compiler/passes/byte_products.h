#pragma once

#include <array>

#include "compiler/ir/tensor/nodes.h"

namespace isorun::compiler::passes {

/// An operand that is steps - zero where `predicate` holds, and 0 elsewhere.
struct ByteFactor {
  /// I8 or U8.
  Expr steps;
  /// An I32 that is the same for all terms of a sum.
  Expr zero;
  Expr predicate;
};

/// Makes `contraction` multiply the steps of its factors, as matrix units do, and gives what must then be subtracted
/// from each sum for the zero points: an I32 over its axes. What that reads is appended to `nodes`.
Expr multiply_bytes(tensor::Function& function, tensor::Node& contraction, const std::array<ByteFactor, 2>& factors,
                    std::vector<tensor::Node>& nodes);

}  // namespace isorun::compiler::passes
