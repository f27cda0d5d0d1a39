#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/IR/IRBuilder.h>

#include "compiler/emit/llvm/rounded_steps.h"
#include "compiler/ir/kernel/ir.h"

namespace isorun::compiler::emit {

/// Quantises to bytes in few instructions, for processors with a fused multiply-add. Where a byte is dequantised at
/// once, as between two fused operators, the number never leaves floating point.
class ByteQuantizer {
 public:
  explicit ByteQuantizer(llvm::IRBuilder<>& ir) : ir_(ir) {}

  /// The result of a scalar operation that is part of this, or null.
  llvm::Value* write(ScalarOp op, kernel::Type result, kernel::Type operand, llvm::ArrayRef<llvm::Value*> operands);

 private:
  llvm::Value* quantize(const RoundedSteps& parts, kernel::Type type);

  llvm::IRBuilder<>& ir_;
  /// The bytes that were made, and the floats made of those, with their steps rounded and clamped.
  llvm::DenseMap<llvm::Value*, RoundedSteps> known_;
};

}  // namespace isorun::compiler::emit
