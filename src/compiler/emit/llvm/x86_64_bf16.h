#pragma once

#include <llvm/IR/IRBuilder.h>

namespace isorun::compiler::emit {

/// The bits of F32 lanes rounded to BF16, by AVX-512's instructions for it.
llvm::Value* x86_to_bf16(llvm::IRBuilder<>& ir, llvm::Value* x);

}  // namespace isorun::compiler::emit
