#pragma once

#include <llvm/IR/IRBuilder.h>

#include "compiler/ir/kernel/ir.h"

/// Casts between F32 and 8-bit integers, four lanes at a time. NVIDIA's GPUs divide, round and convert at an eighth of
/// the rate at which they multiply, which would set the pace of every quantised layer. These give the same bits
/// without.
namespace isorun::compiler::emit {

llvm::Value* floats_to_bytes(llvm::IRBuilder<>& ir, llvm::Value* floats, kernel::Type result);
llvm::Value* bytes_to_floats(llvm::IRBuilder<>& ir, llvm::Value* bytes, kernel::Type type);

}  // namespace isorun::compiler::emit
