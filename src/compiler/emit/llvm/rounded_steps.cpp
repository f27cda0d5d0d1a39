#include "compiler/emit/llvm/rounded_steps.h"

#include <llvm/IR/PatternMatch.h>

#include <cmath>

#include "compiler/emit/common/reciprocal.h"

namespace isorun::compiler::emit {
namespace {

using llvm::Value;
namespace pattern = llvm::PatternMatch;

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

}  // namespace

std::optional<RoundedSteps> match_rounded_steps(llvm::IRBuilder<>& ir, Value* x) {
  Value* steps = nullptr;
  const llvm::APFloat* zero = nullptr;
  const auto rounded = pattern::m_Intrinsic<llvm::Intrinsic::roundeven>(pattern::m_Value(steps));
  if (match(x, rounded)) return RoundedSteps{without_division(ir, steps)};
  if (!match(x, pattern::m_c_FAdd(rounded, pattern::m_APFloat(zero))) || !zero->isInteger() ||
      std::abs(zero->convertToFloat()) > kLargestZeroPoint)
    return std::nullopt;
  return RoundedSteps{without_division(ir, steps), zero->convertToFloat()};
}

}  // namespace isorun::compiler::emit
