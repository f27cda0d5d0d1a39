#pragma once

#include <llvm/IR/IRBuilder.h>

namespace isorun::compiler::emit {

/// What one instruction takes of a DotProduct's operands: 32 bits of the first in each lane, and 32 of the second.
struct DotProductWords {
  llvm::Value* first;
  llvm::Value* second;
};

/// The operands as vectors like the accumulators, in the order of the sum.
llvm::SmallVector<DotProductWords> dot_product_words(llvm::IRBuilder<>& ir, llvm::ArrayRef<llvm::Value*> operands);

}  // namespace isorun::compiler::emit
