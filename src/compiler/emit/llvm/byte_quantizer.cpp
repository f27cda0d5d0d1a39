#include "compiler/emit/llvm/byte_quantizer.h"

#include <llvm/IR/PatternMatch.h>

#include "compiler/emit/llvm/scalar_ops.h"

namespace isorun::compiler::emit {

llvm::Value* ByteQuantizer::write(ScalarOp op, kernel::Type result, kernel::Type operand,
                                  llvm::ArrayRef<llvm::Value*> operands) {
  if (op == ScalarOp::Cast && operand.element == DType::F32 && is_byte(result.element)) {
    const std::optional<RoundedSteps> parts = match_rounded_steps(ir_, operands[0]);
    return parts ? quantize(*parts, result) : nullptr;
  }
  const auto found = known_.find(operands[0]);
  if (result.element != DType::F32 || found == known_.end()) return nullptr;
  const RoundedSteps parts = found->second;
  if (op == ScalarOp::Cast && is_byte(operand.element) && is_signed(operand.element) == parts.is_signed) {
    llvm::Value* zero = llvm::ConstantFP::get(parts.steps->getType(), parts.zero);
    llvm::Value* whole = parts.zero == 0 ? parts.steps : ir_.CreateFAdd(parts.steps, zero);
    known_[whole] = parts;
    return whole;
  }
  return op == ScalarOp::Sub && match(operands[1], llvm::PatternMatch::m_SpecificFP(parts.zero)) ? parts.steps
                                                                                                 : nullptr;
}

llvm::Value* ByteQuantizer::quantize(const RoundedSteps& parts, kernel::Type type) {
  // Adding this rounds to a whole number, which is then in the lowest bits.
  constexpr float kShifter = 0x1.8p23F;
  const bool has_sign = is_signed(type.element);
  const int lowest = has_sign ? INT8_MIN : 0;
  const int highest = lowest + UINT8_MAX;
  const int zero = static_cast<int>(parts.zero);
  llvm::Value* x = parts.steps;
  const auto number = [&](float value) { return llvm::ConstantFP::get(x->getType(), value); };
  const auto step = [&](int byte) { return number(static_cast<float>(byte - zero)); };
  // NaN becomes the lower limit, which is right if that is zero.
  if (has_sign) x = ir_.CreateSelect(ir_.CreateFCmpORD(x, x), x, step(0));
  x = ir_.CreateSelect(ir_.CreateFCmpOGT(x, step(lowest)), x, step(lowest));
  x = ir_.CreateSelect(ir_.CreateFCmpOLT(x, step(highest)), x, step(highest));
  llvm::Value* shifted = ir_.CreateFAdd(x, number(kShifter));

  llvm::Type* words = llvm_type(ir_.getContext(), {DType::I32, type.lanes});
  llvm::Type* bytes = llvm_type(ir_.getContext(), type);
  llvm::Value* byte = ir_.CreateAdd(ir_.CreateTrunc(ir_.CreateBitCast(shifted, words), bytes),
                                    llvm::ConstantInt::get(bytes, static_cast<uint8_t>(zero)));
  known_[byte] = {ir_.CreateFSub(shifted, number(kShifter)), parts.zero, has_sign};
  return byte;
}

}  // namespace isorun::compiler::emit
