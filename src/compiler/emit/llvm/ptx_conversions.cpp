#include "compiler/emit/llvm/ptx_conversions.h"

#include <bit>

#include "base/format.h"
#include "compiler/emit/llvm/ptx_assembly.h"
#include "compiler/emit/llvm/rounded_steps.h"
#include "compiler/emit/llvm/scalar_ops.h"

namespace isorun::compiler::emit {
namespace {

using llvm::Value;

/// Floats of about this size are the whole numbers, so adding it rounds.
constexpr float kRounder = 0x1.8p23F;

/// If `x` is a rounded number plus a zero point: what gives the same byte when it is rounded to nearest.
Value* before_rounding(llvm::IRBuilder<>& ir, Value* x) {
  const std::optional<RoundedSteps> parts = match_rounded_steps(ir, x);
  if (!parts) return nullptr;
  if (parts->zero == 0) return parts->steps;
  Value* raised = ir.CreateFAdd(parts->steps, llvm::ConstantFP::get(x->getType(), kRounder));
  return ir.CreateFAdd(raised, llvm::ConstantFP::get(x->getType(), parts->zero - kRounder));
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
