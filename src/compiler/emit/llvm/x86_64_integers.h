#pragma once

#include "compiler/emit/llvm/cpu_writer.h"

/// Narrow arithmetic for which LLVM does not find the best x86 instructions by itself.
namespace isorun::compiler::emit {

/// Kernel IR's DotProduct, of a form that the target has.
llvm::Value* x86_dot_product(llvm::IRBuilder<>& ir, llvm::ArrayRef<llvm::Value*> operands,
                             const MatrixInstruction& kind);

/// Kernel IR's PickBytes.
llvm::Value* x86_pick_bytes(llvm::IRBuilder<>& ir, llvm::Value* table, llvm::Value* words);

/// `wide` cut to 32-bit lanes, if it is a fixed-point product of such lanes, (a * b + c) >> n. Otherwise null.
llvm::Value* x86_narrow_product(llvm::IRBuilder<>& ir, llvm::Value* wide);

}  // namespace isorun::compiler::emit
