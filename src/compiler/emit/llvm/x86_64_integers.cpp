#include "compiler/emit/llvm/x86_64_integers.h"

#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/PatternMatch.h>

namespace isorun::compiler::emit {
namespace {

using llvm::Value;

unsigned lanes_of(const Value* vector) {
  return llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements();
}

/// The 32-bit lanes whose sign extension `wide` is, or null.
Value* narrow_source(llvm::IRBuilder<>& ir, Value* wide) {
  namespace pattern = llvm::PatternMatch;
  Value* source = nullptr;
  const llvm::APInt* number = nullptr;
  const bool fits =
      (pattern::match(wide, pattern::m_SExt(pattern::m_Value(source))) && source->getType()->isIntOrIntVectorTy(32)) ||
      (pattern::match(wide, pattern::m_APInt(number)) && number->isSignedIntN(32));
  if (!fits) return nullptr;
  return source != nullptr ? source : ir.CreateTrunc(wide, wide->getType()->getWithNewBitWidth(32));
}

}  // namespace

Value* x86_dot_product(llvm::IRBuilder<>& ir, llvm::ArrayRef<Value*> operands, DotProductKind kind) {
  using namespace llvm::Intrinsic;
  Value* second = operands[1];
  Value* accumulators = operands[2];
  const unsigned lanes = lanes_of(accumulators);
  const auto by_width = [&](ID sse, ID avx2, ID avx512) { return lanes == 16 ? avx512 : lanes == 8 ? avx2 : sse; };
  Value* words = ir.CreateVectorSplat(lanes, ir.CreateBitCast(operands[0], ir.getInt32Ty()));
  Value* first = ir.CreateBitCast(words, second->getType());
  if (kind.has_small_pairs) {
    const ID add_pairs = by_width(x86_ssse3_pmadd_ub_sw_128, x86_avx2_pmadd_ub_sw, x86_avx512_pmaddubs_w_512);
    first = ir.CreateIntrinsic(add_pairs, {}, {first, second});
    second = llvm::ConstantInt::get(first->getType(), 1);
  } else if (lanes_of(operands[0]) == 4) {
    const ID add_fours = by_width(x86_avx512_vpdpbusd_128, x86_avx512_vpdpbusd_256, x86_avx512_vpdpbusd_512);
    return ir.CreateIntrinsic(add_fours, {}, {accumulators, words, ir.CreateBitCast(second, accumulators->getType())});
  }
  const ID add_pairs = by_width(x86_sse2_pmadd_wd, x86_avx2_pmadd_wd, x86_avx512_pmaddw_d_512);
  return ir.CreateAdd(accumulators, ir.CreateIntrinsic(add_pairs, {}, {first, second}));
}

Value* x86_narrow_product(llvm::IRBuilder<>& ir, Value* wide) {
  using namespace llvm::PatternMatch;
  Value* a = nullptr;
  Value* b = nullptr;
  const llvm::APInt* addend = nullptr;
  const llvm::APInt* count = nullptr;
  const auto product = m_AShr(m_Add(m_Mul(m_Value(a), m_Value(b)), m_APInt(addend)), m_APInt(count));
  if (!wide->getType()->isVectorTy() || lanes_of(wide) % 4 != 0 || !match(wide, product) || count->ugt(32))
    return nullptr;
  a = narrow_source(ir, a);
  b = narrow_source(ir, b);
  if (a == nullptr || b == nullptr) return nullptr;

  // pmuldq multiplies the even lanes where they lie. Widening them instead would move every lane twice.
  const int lanes = static_cast<int>(lanes_of(wide));
  llvm::Type* pairs = llvm::FixedVectorType::get(ir.getInt64Ty(), lanes / 2);
  const auto even_lanes = [&](Value* x) { return ir.CreateAShr(ir.CreateShl(ir.CreateBitCast(x, pairs), 32), 32); };
  const auto multiply = [&](Value* x, Value* y) {
    return ir.CreateAdd(ir.CreateMul(even_lanes(x), even_lanes(y)), llvm::ConstantInt::get(pairs, *addend));
  };
  llvm::SmallVector<int> odd_lanes;
  llvm::SmallVector<int> alternating;
  for (int lane = 0; lane < lanes; ++lane) {
    odd_lanes.push_back(lane | 1);
    alternating.push_back(lane + lane % 2 * lanes);
  }
  Value* even = ir.CreateLShr(multiply(a, b), count->getZExtValue());
  Value* odd_a = ir.CreateShuffleVector(a, odd_lanes);
  Value* odd = ir.CreateShl(multiply(odd_a, ir.CreateShuffleVector(b, odd_lanes)), 32 - count->getZExtValue());
  even = ir.CreateBitCast(even, a->getType());
  return ir.CreateShuffleVector(even, ir.CreateBitCast(odd, a->getType()), alternating);
}

}  // namespace isorun::compiler::emit
