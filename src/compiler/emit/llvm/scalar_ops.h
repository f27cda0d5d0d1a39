#pragma once

#include <llvm/IR/IRBuilder.h>

#include "compiler/ir/kernel/ir.h"

namespace isorun::compiler::emit {

/// Bool is i1. Storage-only floats are held as integers, so that no back end converts them behind our back.
llvm::Type* llvm_type(llvm::LLVMContext& context, kernel::Type type);

llvm::Constant* llvm_constant(llvm::LLVMContext& context, kernel::Type type, Bits bits);

/// `op` with exactly the meaning of isorun::apply. `operand` is the type of the last operand. MulAdd rounds once if
/// `fused`.
llvm::Value* write_scalar_op(llvm::IRBuilder<>& ir, ScalarOp op, kernel::Type result, kernel::Type operand,
                             llvm::ArrayRef<llvm::Value*> operands, bool fused);

/// The operation of an Atomic that applies `op`.
llvm::AtomicRMWInst::BinOp atomic_kind(ScalarOp op, bool has_sign);

}  // namespace isorun::compiler::emit
