#pragma once

#include <llvm/IR/IRBuilder.h>

#include <optional>

namespace isorun::compiler::emit {

/// How a number is quantised: `steps` is rounded to nearest, and `zero`, a whole number, is added.
struct RoundedSteps {
  llvm::Value* steps = nullptr;
  float zero = 0;
  /// Whether the byte is, once that is known.
  bool is_signed = false;
};

/// The parts of an F32 `x` that is about to be cast to a byte, if it has that form. A division by a fixed scale becomes
/// a multiply-add that gives the same byte.
std::optional<RoundedSteps> match_rounded_steps(llvm::IRBuilder<>& ir, llvm::Value* x);

}  // namespace isorun::compiler::emit
