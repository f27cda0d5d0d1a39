#include "compiler/emit/llvm/widening_dot_product.h"

#include <llvm/Analysis/VectorUtils.h>

namespace isorun::compiler::emit {

llvm::Value* widening_dot_product(llvm::IRBuilder<>& ir, llvm::ArrayRef<llvm::Value*> operands,
                                  const MatrixInstruction& kind) {
  llvm::Value* accumulators = operands[2];
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(accumulators->getType());
  const int steps = 4 / byte_size(kind.lhs);
  for (int step = 0; step < steps; ++step) {
    llvm::Value* first = ir.CreateExtractElement(operands[0], step);
    llvm::Value* second = nullptr;
    if (vector == nullptr) {
      second = ir.CreateExtractElement(operands[1], step);
    } else {
      first = ir.CreateVectorSplat(vector->getNumElements(), first);
      second = ir.CreateShuffleVector(operands[1], llvm::createStrideMask(step, steps, vector->getNumElements()));
    }
    first = ir.CreateSExt(first, accumulators->getType());
    accumulators = ir.CreateAdd(accumulators, ir.CreateMul(first, ir.CreateSExt(second, accumulators->getType())));
  }
  return accumulators;
}

}  // namespace isorun::compiler::emit
