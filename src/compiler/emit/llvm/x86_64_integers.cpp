#include "compiler/emit/llvm/x86_64_integers.h"

#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/PatternMatch.h>

#include "compiler/emit/llvm/dot_product_words.h"

namespace isorun::compiler::emit {
namespace {

using llvm::Value;

unsigned lanes_of(const Value* vector) {
  return llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements();
}

llvm::Intrinsic::ID by_width(const Value* words, llvm::Intrinsic::ID sse, llvm::Intrinsic::ID avx2,
                             llvm::Intrinsic::ID avx512) {
  return lanes_of(words) == 16 ? avx512 : lanes_of(words) == 8 ? avx2 : sse;
}

Value* in_parts(llvm::IRBuilder<>& ir, Value* words, unsigned bits) {
  return ir.CreateBitCast(words, llvm::FixedVectorType::get(ir.getIntNTy(bits), lanes_of(words) * 32 / bits));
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

Value* x86_dot_product(llvm::IRBuilder<>& ir, llvm::ArrayRef<Value*> operands, const MatrixInstruction& kind) {
  using namespace llvm::Intrinsic;
  Value* sums = operands[2];
  const ID add_halves = by_width(sums, x86_sse2_pmadd_wd, x86_avx2_pmadd_wd, x86_avx512_pmaddw_d_512);
  const ID add_pairs = by_width(sums, x86_ssse3_pmadd_ub_sw_128, x86_avx2_pmadd_ub_sw, x86_avx512_pmaddubs_w_512);
  const ID add_fours = by_width(sums, x86_avx512_vpdpbusd_128, x86_avx512_vpdpbusd_256, x86_avx512_vpdpbusd_512);
  Value* pairs = nullptr;
  for (auto [first, second] : dot_product_words(ir, operands)) {
    // The instructions take the unsigned bytes first.
    if (kind.lhs == DType::I8) std::swap(first, second);
    if (kind.lhs == DType::BF16) {
      llvm::Type* halves = llvm::FixedVectorType::get(ir.getBFloatTy(), 2 * lanes_of(sums));
      sums = ir.CreateIntrinsic(x86_avx512bf16_dpbf16ps_512, {},
                                {sums, ir.CreateBitCast(second, halves), ir.CreateBitCast(first, halves)});
    } else if (kind.lhs == DType::I16) {
      sums =
          ir.CreateAdd(sums, ir.CreateIntrinsic(add_halves, {}, {in_parts(ir, first, 16), in_parts(ir, second, 16)}));
    } else if (kind.needs_small_pairs) {
      Value* more = ir.CreateIntrinsic(add_pairs, {}, {in_parts(ir, first, 8), in_parts(ir, second, 8)});
      pairs = pairs == nullptr ? more : ir.CreateAdd(pairs, more);
    } else {
      sums = ir.CreateIntrinsic(add_fours, {}, {sums, first, second});
    }
  }
  if (pairs == nullptr) return sums;
  Value* factors = operands.size() > 3 ? in_parts(ir, operands[3], 16) : llvm::ConstantInt::get(pairs->getType(), 1);
  return ir.CreateAdd(sums, ir.CreateIntrinsic(add_halves, {}, {pairs, factors}));
}

Value* x86_pick_bytes(llvm::IRBuilder<>& ir, Value* table, Value* words) {
  using namespace llvm::Intrinsic;
  // pshufb picks within each 16 bytes.
  llvm::SmallVector<int> repeated;
  for (unsigned byte = 0; byte < 4 * lanes_of(words); ++byte) repeated.push_back(static_cast<int>(byte % 16));
  const ID pick = by_width(words, x86_ssse3_pshuf_b_128, x86_avx2_pshuf_b, x86_avx512_pshuf_b_512);
  Value* picked = ir.CreateIntrinsic(pick, {}, {ir.CreateShuffleVector(table, repeated), in_parts(ir, words, 8)});
  return ir.CreateBitCast(picked, words->getType());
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
