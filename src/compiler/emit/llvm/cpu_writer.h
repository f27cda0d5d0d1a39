#pragma once

#include <llvm/IR/IRBuilder.h>

#include <string>

#include "compiler/ir/kernel/ir.h"

namespace isorun::compiler::emit {

/// What malloc and NumPy give, so that a kernel reads the caller's arrays where they lie.
inline constexpr int kCpuInputAlignment = 16;

/// What differs between instruction sets.
struct CpuInstructions {
  bool has_fma = false;
  /// Writes a DotProduct for which dot_product_lanes vouches.
  llvm::Value* (*dot_product)(llvm::IRBuilder<>&, llvm::ArrayRef<llvm::Value*> operands,
                              const MatrixInstruction&) = nullptr;
  /// Optional: a better way to cast an I64 value to I32, or null if it knows none for this value.
  llvm::Value* (*narrow)(llvm::IRBuilder<>&, llvm::Value*) = nullptr;
  /// Writes PickBytes, if picks_bytes vouches for it.
  llvm::Value* (*pick_bytes)(llvm::IRBuilder<>&, llvm::Value* table, llvm::Value* words) = nullptr;
  /// Writes an operation on tile registers. One that has a memory comes with the address, and the pitch in bytes.
  void (*tile_operation)(llvm::IRBuilder<>&, const kernel::Instruction&, llvm::Value* address,
                         llvm::Value* pitch) = nullptr;
  /// Writes ToBf16, if legalisation leaves it to the processor. It may end the builder's block and go on in another.
  llvm::Value* (*to_bf16)(llvm::IRBuilder<>&, llvm::Value*) = nullptr;
};

/// Adds `kernel` to `module` with the calling convention of CPU images, for any instruction set.
llvm::Function& write_cpu_kernel(llvm::Module& module, const kernel::Kernel& kernel, const std::string& name,
                                 const CpuInstructions& instructions);

}  // namespace isorun::compiler::emit
