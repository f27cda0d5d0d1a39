#include "compiler/emit/llvm/scalar_ops.h"

#include <cmath>

#include "base/error.h"

namespace isorun::compiler::emit {
namespace {

using llvm::Value;
using Predicate = llvm::CmpInst::Predicate;

/// The value of a float constant whose lanes are all the same, or null.
const llvm::ConstantFP* uniform_float(Value* value) {
  auto* constant = llvm::dyn_cast<llvm::Constant>(value);
  if (constant != nullptr && constant->getType()->isVectorTy()) constant = constant->getSplatValue();
  return llvm::dyn_cast_or_null<llvm::ConstantFP>(constant);
}

/// Min or Max, as `wins` is "less" or "greater". `x wins y ? x : y` is one instruction on x86.
Value* float_extreme(llvm::IRBuilder<>& ir, Predicate wins, Value* a, Value* b) {
  // With a constant that is neither NaN nor a zero, whose sign could show, the order of the operands is immaterial.
  if (const llvm::ConstantFP* constant = uniform_float(a); constant && !constant->isNaN() && !constant->isZero()) {
    std::swap(a, b);
  }
  Value* ordered = ir.CreateSelect(ir.CreateFCmp(wins, b, a), b, a);
  if (const llvm::ConstantFP* constant = uniform_float(b); constant && !constant->isNaN()) return ordered;
  return ir.CreateSelect(ir.CreateFCmpUNO(b, b), b, ordered);
}

Value* float_op(llvm::IRBuilder<>& ir, ScalarOp op, llvm::ArrayRef<Value*> x, bool fused) {
  switch (op) {
    case ScalarOp::Add: return ir.CreateFAdd(x[0], x[1]);
    case ScalarOp::Sub: return ir.CreateFSub(x[0], x[1]);
    case ScalarOp::Mul: return ir.CreateFMul(x[0], x[1]);
    case ScalarOp::Div: return ir.CreateFDiv(x[0], x[1]);
    case ScalarOp::Min: return float_extreme(ir, Predicate::FCMP_OLT, x[0], x[1]);
    case ScalarOp::Max: return float_extreme(ir, Predicate::FCMP_OGT, x[0], x[1]);
    case ScalarOp::Eq: return ir.CreateFCmpOEQ(x[0], x[1]);
    case ScalarOp::Lt: return ir.CreateFCmpOLT(x[0], x[1]);
    case ScalarOp::Le: return ir.CreateFCmpOLE(x[0], x[1]);
    case ScalarOp::Neg: return ir.CreateFNeg(x[0]);
    case ScalarOp::Abs: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x[0]);
    case ScalarOp::Sqrt: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, x[0]);
    case ScalarOp::Floor: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::floor, x[0]);
    case ScalarOp::RoundEven: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::roundeven, x[0]);
    case ScalarOp::MulAdd:
      if (fused) return ir.CreateIntrinsic(llvm::Intrinsic::fma, {x[0]->getType()}, x);
      return ir.CreateFAdd(ir.CreateFMul(x[0], x[1]), x[2]);
    default: internal_error("{} does not take floats", to_string(op));
  }
}

// The guards in divide and shift fold away when the second operand is constant.

Value* divide(llvm::IRBuilder<>& ir, bool remainder, bool has_sign, Value* a, Value* b) {
  llvm::Type* type = a->getType();
  Value* zero = llvm::Constant::getNullValue(type);
  Value* by_zero = ir.CreateICmpEQ(b, zero);
  Value* by_minus_one = has_sign ? ir.CreateICmpEQ(b, llvm::Constant::getAllOnesValue(type)) : nullptr;
  Value* traps = has_sign ? ir.CreateOr(by_zero, by_minus_one) : by_zero;
  Value* divisor = ir.CreateSelect(traps, llvm::ConstantInt::get(type, 1), b);
  if (remainder) return has_sign ? ir.CreateSRem(a, divisor) : ir.CreateURem(a, divisor);
  Value* quotient =
      has_sign ? ir.CreateSelect(by_minus_one, ir.CreateNeg(a), ir.CreateSDiv(a, divisor)) : ir.CreateUDiv(a, divisor);
  return ir.CreateSelect(by_zero, zero, quotient);
}

Value* shift(llvm::IRBuilder<>& ir, llvm::Instruction::BinaryOps kind, Value* a, Value* count) {
  llvm::Type* type = a->getType();
  Value* longest = llvm::ConstantInt::get(type, type->getScalarSizeInBits() - 1);
  Value* oversize = ir.CreateICmpUGT(count, longest);
  if (kind == llvm::Instruction::AShr) return ir.CreateAShr(a, ir.CreateSelect(oversize, longest, count));
  return ir.CreateSelect(oversize, llvm::Constant::getNullValue(type), ir.CreateBinOp(kind, a, count));
}

Value* integer_op(llvm::IRBuilder<>& ir, ScalarOp op, bool has_sign, llvm::ArrayRef<Value*> x) {
  namespace intrinsic = llvm::Intrinsic;
  switch (op) {
    case ScalarOp::Add: return ir.CreateAdd(x[0], x[1]);
    case ScalarOp::Sub: return ir.CreateSub(x[0], x[1]);
    case ScalarOp::Mul: return ir.CreateMul(x[0], x[1]);
    case ScalarOp::Div: return divide(ir, false, has_sign, x[0], x[1]);
    case ScalarOp::Rem: return divide(ir, true, has_sign, x[0], x[1]);
    case ScalarOp::Min: return ir.CreateBinaryIntrinsic(has_sign ? intrinsic::smin : intrinsic::umin, x[0], x[1]);
    case ScalarOp::Max: return ir.CreateBinaryIntrinsic(has_sign ? intrinsic::smax : intrinsic::umax, x[0], x[1]);
    case ScalarOp::And: return ir.CreateAnd(x[0], x[1]);
    case ScalarOp::Or: return ir.CreateOr(x[0], x[1]);
    case ScalarOp::Xor: return ir.CreateXor(x[0], x[1]);
    case ScalarOp::Shl: return shift(ir, llvm::Instruction::Shl, x[0], x[1]);
    case ScalarOp::Shr: return shift(ir, has_sign ? llvm::Instruction::AShr : llvm::Instruction::LShr, x[0], x[1]);
    case ScalarOp::Eq: return ir.CreateICmpEQ(x[0], x[1]);
    case ScalarOp::Lt: return has_sign ? ir.CreateICmpSLT(x[0], x[1]) : ir.CreateICmpULT(x[0], x[1]);
    case ScalarOp::Le: return has_sign ? ir.CreateICmpSLE(x[0], x[1]) : ir.CreateICmpULE(x[0], x[1]);
    case ScalarOp::Neg: return ir.CreateNeg(x[0]);
    case ScalarOp::Abs: return has_sign ? ir.CreateBinaryIntrinsic(intrinsic::abs, x[0], ir.getFalse()) : x[0];
    default: internal_error("{} does not take integers", to_string(op));
  }
}

/// To a vector of 8- or 16-bit integers, whose limits every float type holds.
Value* saturate_narrow(llvm::IRBuilder<>& ir, kernel::Type to, Value* x) {
  const auto limit = [&](Bits bits) { return llvm::ConstantFP::get(x->getType(), to_double(to.element, bits)); };
  Value* low = limit(lowest_value(to.element));
  Value* high = limit(highest_value(to.element));
  // NaN becomes the lower limit, which is right if that is zero.
  if (is_signed(to.element)) x = ir.CreateSelect(ir.CreateFCmpORD(x, x), x, limit(0));
  x = ir.CreateSelect(ir.CreateFCmpOGT(x, low), x, low);
  x = ir.CreateSelect(ir.CreateFCmpOLT(x, high), x, high);

  // Clamping again changes nothing, but lets LLVM narrow with saturating packs and no masks.
  llvm::Type* wide = llvm_type(ir.getContext(), {DType::I32, to.lanes});
  Value* whole = ir.CreateBinaryIntrinsic(llvm::Intrinsic::smax, ir.CreateFPToSI(x, wide), ir.CreateFPToSI(low, wide));
  whole = ir.CreateBinaryIntrinsic(llvm::Intrinsic::smin, whole, ir.CreateFPToSI(high, wide));
  return ir.CreateTrunc(whole, llvm_type(ir.getContext(), to));
}

/// LLVM's saturating conversions would do, but x86 expands them lane by lane.
Value* saturate(llvm::IRBuilder<>& ir, kernel::Type to, Value* x) {
  llvm::Type* result = llvm_type(ir.getContext(), to);
  const bool narrow = bit_width(to.element) < 32;
  if (narrow && to.lanes > 1) return saturate_narrow(ir, to, x);
  llvm::Type* wide = narrow ? result->getWithNewBitWidth(32) : result;
  Value* value = is_signed(to.element) || narrow ? ir.CreateFPToSI(x, wide) : ir.CreateFPToUI(x, wide);

  // Both bounds are zero or a power of two, so every float type holds them.
  const double low = to_double(to.element, lowest_value(to.element));
  const double beyond = std::ldexp(1.0, bit_width(to.element) - (is_signed(to.element) ? 1 : 0));
  const auto integer = [&](Bits bits) { return llvm::ConstantInt::get(wide, bits, is_signed(to.element)); };
  value = ir.CreateSelect(ir.CreateFCmpOLE(x, llvm::ConstantFP::get(x->getType(), low)),
                          integer(lowest_value(to.element)), value);
  value = ir.CreateSelect(ir.CreateFCmpOGE(x, llvm::ConstantFP::get(x->getType(), beyond)),
                          integer(highest_value(to.element)), value);
  return ir.CreateTrunc(ir.CreateSelect(ir.CreateFCmpUNO(x, x), integer(0), value), result);
}

Value* cast(llvm::IRBuilder<>& ir, kernel::Type to, DType from, Value* x) {
  if (to.element == from) return x;
  llvm::Type* result = llvm_type(ir.getContext(), to);
  llvm::Type* half = result->getWithNewType(ir.getHalfTy());
  if (from == DType::F16 && to.element == DType::F32) return ir.CreateFPExt(ir.CreateBitCast(x, half), result);
  if (from == DType::F32 && to.element == DType::F16) return ir.CreateBitCast(ir.CreateFPTrunc(x, half), result);
  if (is_storage_only(from) || is_storage_only(to.element)) {
    internal_error("a cast from {} to {} was not legalised", to_string(from), to_string(to.element));
  }

  if (to.element == DType::Bool) {
    Value* zero = llvm::Constant::getNullValue(x->getType());
    return is_float(from) ? ir.CreateFCmpUNE(x, zero) : ir.CreateICmpNE(x, zero);
  }
  if (is_float(from)) return is_float(to.element) ? ir.CreateFPCast(x, result) : saturate(ir, to, x);
  if (is_float(to.element)) return is_signed(from) ? ir.CreateSIToFP(x, result) : ir.CreateUIToFP(x, result);
  return ir.CreateIntCast(x, result, is_signed(from));
}

}  // namespace

llvm::Type* llvm_type(llvm::LLVMContext& context, kernel::Type type) {
  llvm::Type* element = llvm::Type::getIntNTy(context, type.element == DType::Bool ? 1 : 8 * byte_size(type.element));
  if (type.element == DType::F32) element = llvm::Type::getFloatTy(context);
  if (type.element == DType::F64) element = llvm::Type::getDoubleTy(context);
  return type.lanes == 1 ? element : llvm::FixedVectorType::get(element, type.lanes);
}

llvm::Constant* llvm_constant(llvm::LLVMContext& context, kernel::Type type, Bits bits) {
  llvm::Type* result = llvm_type(context, type);
  const llvm::APInt pattern = llvm::APInt(64, bits).trunc(result->getScalarSizeInBits());
  if (!result->isFPOrFPVectorTy()) return llvm::ConstantInt::get(result, pattern);
  return llvm::ConstantFP::get(result, llvm::APFloat(result->getScalarType()->getFltSemantics(), pattern));
}

Value* write_scalar_op(llvm::IRBuilder<>& ir, ScalarOp op, kernel::Type result, kernel::Type operand,
                       llvm::ArrayRef<Value*> operands, bool fused) {
  if (op == ScalarOp::Select) return ir.CreateSelect(operands[0], operands[1], operands[2]);
  if (op == ScalarOp::Cast) return cast(ir, result, operand.element, operands[0]);
  if (op == ScalarOp::Bitcast) return ir.CreateBitCast(operands[0], llvm_type(ir.getContext(), result));
  if (is_float(operand.element)) return float_op(ir, op, operands, fused);
  return integer_op(ir, op, is_signed(operand.element), operands);
}

llvm::AtomicRMWInst::BinOp atomic_kind(ScalarOp op, bool has_sign) {
  using llvm::AtomicRMWInst;
  switch (op) {
    case ScalarOp::Add: return AtomicRMWInst::Add;
    case ScalarOp::Min: return has_sign ? AtomicRMWInst::Min : AtomicRMWInst::UMin;
    case ScalarOp::Max: return has_sign ? AtomicRMWInst::Max : AtomicRMWInst::UMax;
    case ScalarOp::And: return AtomicRMWInst::And;
    case ScalarOp::Or: return AtomicRMWInst::Or;
    default: internal_error("{} is not an atomic operation", to_string(op));
  }
}

}  // namespace isorun::compiler::emit
