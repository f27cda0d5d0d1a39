#pragma once

#include <llvm/IR/IRBuilder.h>

#include <string>

#include "compiler/ir/kernel/ir.h"

namespace isorun::compiler::emit {

/// What malloc and NumPy give, so that a kernel reads the caller's arrays where they lie.
inline constexpr int kCpuInputAlignment = 16;

struct DotProductKind {
  /// The element type of the first operand.
  DType first;
  bool has_small_pairs;
};

/// What differs between instruction sets.
struct CpuInstructions {
  bool has_fma = false;
  /// Writes a DotProduct for which dot_product_lanes vouches.
  llvm::Value* (*dot_product)(llvm::IRBuilder<>&, llvm::ArrayRef<llvm::Value*> operands, DotProductKind kind) = nullptr;
  /// Optional: a better way to cast an I64 value to I32, or null if it knows none for this value.
  llvm::Value* (*narrow)(llvm::IRBuilder<>&, llvm::Value*) = nullptr;
};

/// Adds `kernel` to `module` with the calling convention of CPU images, for any instruction set.
llvm::Function& write_cpu_kernel(llvm::Module& module, const kernel::Kernel& kernel, const std::string& name,
                                 const CpuInstructions& instructions);

}  // namespace isorun::compiler::emit
