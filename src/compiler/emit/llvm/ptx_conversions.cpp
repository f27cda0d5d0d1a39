#include "compiler/emit/llvm/ptx_conversions.h"

#include <llvm/IR/PatternMatch.h>

#include <cmath>

#include "base/format.h"
#include "compiler/emit/common/reciprocal.h"
#include "compiler/emit/llvm/ptx_assembly.h"
#include "compiler/emit/llvm/scalar_ops.h"

namespace isorun::compiler::emit {
namespace {

using llvm::Value;
namespace pattern = llvm::PatternMatch;

/// Floats of about this size are the whole numbers, so adding it rounds.
constexpr float kRounder = 0x1.8p23F;
constexpr int kLargestZeroPoint = 255;

/// What has the same nearest whole number as `x`, as far as a byte with a zero point can tell.
Value* without_division(llvm::IRBuilder<>& ir, Value* x) {
  Value* dividend = nullptr;
  const llvm::APFloat* divisor = nullptr;
  if (!match(x, pattern::m_FDiv(pattern::m_Value(dividend), pattern::m_APFloat(divisor)))) return x;
  const std::optional<Reciprocal> reciprocal =
      reciprocal_for_rounding(divisor->convertToFloat(), UINT8_MAX + kLargestZeroPoint);
  if (!reciprocal) return x;
  const auto number = [&](float value) { return llvm::ConstantFP::get(x->getType(), value); };
  return ir.CreateIntrinsic(llvm::Intrinsic::fma, {x->getType()},
                            {dividend, number(reciprocal->high), ir.CreateFMul(dividend, number(reciprocal->low))});
}

/// If `x` is a rounded number plus a zero point: what gives the same byte when it is rounded to nearest.
Value* before_rounding(llvm::IRBuilder<>& ir, Value* x) {
  Value* steps = nullptr;
  const llvm::APFloat* zero = nullptr;
  const auto rounded = pattern::m_Intrinsic<llvm::Intrinsic::roundeven>(pattern::m_Value(steps));
  if (match(x, rounded)) return without_division(ir, steps);
  if (!match(x, pattern::m_c_FAdd(rounded, pattern::m_APFloat(zero))) || !zero->isInteger() ||
      std::abs(zero->convertToFloat()) > kLargestZeroPoint)
    return nullptr;
  Value* raised = ir.CreateFAdd(without_division(ir, steps), llvm::ConstantFP::get(x->getType(), kRounder));
  return ir.CreateFAdd(raised, llvm::ConstantFP::get(x->getType(), zero->convertToFloat() - kRounder));
}

}  // namespace

Value* floats_to_bytes(llvm::IRBuilder<>& ir, Value* floats, kernel::Type result) {
  Value* unrounded = before_rounding(ir, floats);
  // The assembler makes one instruction of two conversions and their packing.
  std::string text = "{ .reg .b32 whole<4>, upper; ";
  for (int i = 0; i < 4; ++i)
    text += format("cvt.{}.s32.f32 whole{}, ${}; ", unrounded != nullptr ? "rni" : "rzi", i, i + 1);
  text += format(
      "cvt.pack.sat.{0}8.s32.b32 upper, whole3, whole2, 0; cvt.pack.sat.{0}8.s32.b32 $0, whole1, whole0, upper; }}",
      is_signed(result.element) ? 's' : 'u');
  Value* words = llvm::PoisonValue::get(llvm::FixedVectorType::get(ir.getInt32Ty(), result.lanes / 4));
  for (int word = 0; word < result.lanes / 4; ++word) {
    llvm::SmallVector<Value*> lanes;
    for (int i = 0; i < 4; ++i)
      lanes.push_back(ir.CreateExtractElement(unrounded != nullptr ? unrounded : floats, 4 * word + i));
    words = ir.CreateInsertElement(words, write_assembly(ir, text, ir.getInt32Ty(), 1, lanes, true)[0], word);
  }
  return ir.CreateBitCast(words, llvm_type(ir.getContext(), result));
}

Value* bytes_to_floats(llvm::IRBuilder<>& ir, Value* bytes, kernel::Type type) {
  // Each byte is put in the low bits of kRounder. A signed one is first raised by 128.
  const bool has_sign = is_signed(type.element);
  Value* words = ir.CreateBitCast(bytes, llvm::FixedVectorType::get(ir.getInt32Ty(), type.lanes / 4));
  Value* raised = llvm::PoisonValue::get(llvm_type(ir.getContext(), {DType::F32, type.lanes}));
  for (int lane = 0; lane < type.lanes; ++lane) {
    Value* word = ir.CreateXor(ir.CreateExtractElement(words, lane / 4), has_sign ? 0x80808080 : 0);
    const std::string text = format("prmt.b32 $0, $1, {}, {};", std::bit_cast<uint32_t>(kRounder), 0x7650 + lane % 4);
    raised = ir.CreateInsertElement(raised, write_assembly(ir, text, ir.getFloatTy(), 1, {word}, true)[0], lane);
  }
  return ir.CreateFSub(raised, llvm::ConstantFP::get(raised->getType(), kRounder + (has_sign ? 128 : 0)));
}

}  // namespace isorun::compiler::emit
