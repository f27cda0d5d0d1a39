#pragma once

#include <llvm/IR/IRBuilder.h>

#include <string>

namespace isorun::compiler::emit {

/// "{$2, $3}": a vector of operands of inline assembly.
std::string operand_list(size_t first, size_t count);

/// Inline PTX with `count` results of type `result`, which are its first operands. It keeps its place among memory
/// accesses unless `pure`. If `in_place`, its results start as the last `count` inputs.
llvm::SmallVector<llvm::Value*, 4> write_assembly(llvm::IRBuilder<>& ir, const std::string& text, llvm::Type* result,
                                                  int count, llvm::ArrayRef<llvm::Value*> inputs, bool pure,
                                                  bool in_place = false);

}  // namespace isorun::compiler::emit
