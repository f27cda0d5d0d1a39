#pragma once

#include "compiler/emit/llvm/cpu_writer.h"

namespace isorun::compiler::emit {

/// A DotProduct of signed operands as one widening multiply-add for each step, which NEON and RISC-V's vectors both
/// have. The rows of a tile share the parting of the second operand into steps.
llvm::Value* widening_dot_product(llvm::IRBuilder<>& ir, llvm::ArrayRef<llvm::Value*> operands,
                                  const MatrixInstruction& kind);

}  // namespace isorun::compiler::emit
