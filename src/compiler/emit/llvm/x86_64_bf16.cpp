#include "compiler/emit/llvm/x86_64_bf16.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/MDBuilder.h>

#include <algorithm>

namespace isorun::compiler::emit {
namespace {

using llvm::Value;

constexpr unsigned kLanes = 16;

/// `count` lanes from `first` on, with zeros past the end.
Value* lanes_from(llvm::IRBuilder<>& ir, Value* x, unsigned first, unsigned count) {
  const unsigned all = llvm::cast<llvm::FixedVectorType>(x->getType())->getNumElements();
  llvm::SmallVector<int> picks;
  for (unsigned lane = first; lane < first + count; ++lane) picks.push_back(static_cast<int>(std::min(lane, all)));
  return ir.CreateShuffleVector(x, llvm::Constant::getNullValue(x->getType()), picks);
}

}  // namespace

Value* x86_to_bf16(llvm::IRBuilder<>& ir, Value* x) {
  using namespace llvm::Intrinsic;
  if (!x->getType()->isVectorTy())
    return ir.CreateExtractElement(x86_to_bf16(ir, ir.CreateVectorSplat(4, x)), uint64_t{0});
  constexpr int kSubnormalClass = 0x20;
  const unsigned lanes = llvm::cast<llvm::FixedVectorType>(x->getType())->getNumElements();
  const auto is_subnormal = [&](Value* part) {
    return ir.CreateIntrinsic(x86_avx512_fpclass_ps_512, {}, {part, ir.getInt32(kSubnormalClass)});
  };
  llvm::SmallVector<Value*> parts;
  llvm::SmallVector<Value*> flushed;
  for (unsigned first = 0; first < lanes; first += 2 * kLanes) {
    Value* low = lanes_from(ir, x, first, kLanes);
    flushed.push_back(is_subnormal(low));
    Value* part = nullptr;
    if (first + kLanes < lanes) {
      Value* high = lanes_from(ir, x, first + kLanes, kLanes);
      flushed.push_back(is_subnormal(high));
      part = ir.CreateIntrinsic(x86_avx512bf16_cvtne2ps2bf16_512, {}, {high, low});
    } else {
      part = ir.CreateIntrinsic(x86_avx512bf16_cvtneps2bf16_512, {}, {low});
    }
    parts.push_back(ir.CreateBitCast(part, part->getType()->getWithNewType(ir.getInt16Ty())));
  }
  Value* rounded = lanes_from(ir, parts.size() == 1 ? parts[0] : llvm::concatenateVectors(ir, parts), 0, lanes);

  // The instructions take subnormal numbers as zeros. Those are rare, and are rounded as integers out of the way.
  llvm::BasicBlock* usual = ir.GetInsertBlock();
  llvm::BasicBlock* rare = llvm::BasicBlock::Create(ir.getContext(), "", usual->getParent());
  llvm::BasicBlock* after = llvm::BasicBlock::Create(ir.getContext(), "", usual->getParent());
  ir.CreateCondBr(ir.CreateIsNotNull(ir.CreateBitCast(ir.CreateOr(flushed), ir.getInt16Ty())), rare, after,
                  llvm::MDBuilder(ir.getContext()).createUnlikelyBranchWeights());
  ir.SetInsertPoint(rare);
  Value* bits = ir.CreateBitCast(x, x->getType()->getWithNewType(ir.getInt32Ty()));
  Value* half = ir.CreateAdd(ir.CreateAnd(ir.CreateLShr(bits, 16), 1), llvm::ConstantInt::get(bits->getType(), 0x7fff));
  Value* by_hand = ir.CreateTrunc(ir.CreateLShr(ir.CreateAdd(bits, half), 16), rounded->getType());
  Value* mended = ir.CreateSelect(ir.CreateFCmpUNO(x, x), rounded, by_hand);
  ir.CreateBr(after);
  ir.SetInsertPoint(after);
  llvm::PHINode* result = ir.CreatePHI(rounded->getType(), 2);
  result->addIncoming(rounded, usual);
  result->addIncoming(mended, rare);
  return result;
}

}  // namespace isorun::compiler::emit
