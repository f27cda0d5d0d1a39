#include "compiler/emit/llvm/dot_product_words.h"

#include <llvm/Analysis/VectorUtils.h>

namespace isorun::compiler::emit {
namespace {

/// A word of `vector`. LLVM would take it out of a register, where it can broadcast it from memory, so it is loaded
/// anew.
llvm::Value* word_of(llvm::IRBuilder<>& ir, llvm::Value* vector, unsigned count, unsigned place) {
  auto* load = llvm::dyn_cast<llvm::LoadInst>(vector);
  if (load == nullptr)
    return ir.CreateExtractElement(ir.CreateBitCast(vector, llvm::FixedVectorType::get(ir.getInt32Ty(), count)), place);
  llvm::IRBuilder<> there(load);
  return there.CreateAlignedLoad(ir.getInt32Ty(),
                                 there.CreateConstGEP1_32(ir.getInt32Ty(), load->getPointerOperand(), place),
                                 llvm::commonAlignment(load->getAlign(), sizeof(int32_t) * place));
}

}  // namespace

llvm::SmallVector<DotProductWords> dot_product_words(llvm::IRBuilder<>& ir, llvm::ArrayRef<llvm::Value*> operands) {
  const unsigned lanes = llvm::cast<llvm::FixedVectorType>(operands[2]->getType())->getNumElements();
  const auto count = static_cast<unsigned>(operands[0]->getType()->getPrimitiveSizeInBits() / 32);
  llvm::Value* all = ir.CreateBitCast(operands[1], llvm::FixedVectorType::get(ir.getInt32Ty(), count * lanes));
  llvm::SmallVector<DotProductWords> words;
  for (unsigned i = 0; i < count; ++i) {
    words.push_back({ir.CreateVectorSplat(lanes, word_of(ir, operands[0], count, i)),
                     ir.CreateShuffleVector(all, llvm::createSequentialMask(i * lanes, lanes, 0))});
  }
  return words;
}

}  // namespace isorun::compiler::emit
