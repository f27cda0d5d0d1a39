#include <algorithm>

#include "compiler/ir/expr/node.h"

namespace isorun::compiler {
namespace {

constexpr int64_t kMin = std::numeric_limits<int64_t>::min();
constexpr int64_t kMax = std::numeric_limits<int64_t>::max();

bool unbounded(int64_t x) { return x == kMin || x == kMax; }

int64_t saturating_product(int64_t a, int64_t b) {
  int64_t result = 0;
  if (a == 0 || b == 0) return 0;
  if (unbounded(a) || unbounded(b) || __builtin_mul_overflow(a, b, &result)) return (a < 0) != (b < 0) ? kMin : kMax;
  return result;
}

/// `worst` is the end of the range that the sum is a bound towards.
int64_t saturating_sum(int64_t a, int64_t b, int64_t worst) {
  int64_t result = 0;
  if (a == worst || b == worst) return worst;
  if (__builtin_add_overflow(a, b, &result)) return a < 0 ? kMin : kMax;
  return result;
}

Interval times(Interval a, Interval b) {
  const auto [low, high] = std::minmax({saturating_product(a.low, b.low), saturating_product(a.low, b.high),
                                        saturating_product(a.high, b.low), saturating_product(a.high, b.high)});
  return {low, high};
}

Interval whole_range(DType type) {
  if (is_float(type) || bit_width(type) == 64) return {};
  return {static_cast<int64_t>(lowest_value(type)), static_cast<int64_t>(highest_value(type))};
}

Interval of_quotient(Interval a, Interval divisor) {
  if (divisor.low < 0) return {};
  const int64_t least = std::max<int64_t>(divisor.low, 1);
  const int64_t most = std::max<int64_t>(divisor.high, 1);
  return {a.low == kMin ? kMin : floor_quotient(a.low, a.low < 0 ? least : most),
          a.high == kMax ? kMax : floor_quotient(a.high, a.high < 0 ? most : least)};
}

Interval of_remainder(Interval a, Interval divisor) {
  if (divisor.low < 0) return {};
  const int64_t high = std::max<int64_t>(divisor.high, 1) - 1;
  return {0, a.low >= 0 ? std::min(a.high, high) : high};
}

Interval of_scalar(const ExprNode& node) {
  const Interval whole = whole_range(node.type);
  const DType source = node.operands.back().type();
  if (is_float(source) || source == DType::U64) return whole;
  const Interval last = node.operands.back().interval();
  const Interval before = node.operands.size() > 1 ? node.operands.end()[-2].interval() : last;
  switch (node.op) {
    case ScalarOp::Min: return {std::min(before.low, last.low), std::min(before.high, last.high)};
    case ScalarOp::Max: return {std::max(before.low, last.low), std::max(before.high, last.high)};
    case ScalarOp::Select: return {std::min(before.low, last.low), std::max(before.high, last.high)};
    case ScalarOp::Cast: return last.low >= whole.low && last.high <= whole.high ? last : whole;
    default: return whole;
  }
}

}  // namespace

Interval interval_of(const ExprNode& node) {
  if (is_float(node.type) || node.type == DType::U64) return {};
  switch (node.kind) {
    case ExprKind::Constant: return {node.number, node.number};
    case ExprKind::Symbol: return node.interval;
    case ExprKind::Axis: return {0, std::max<int64_t>(std::min(node.operands[0].interval().high, kMax / 2), 1) - 1};
    case ExprKind::Scalar: return of_scalar(node);
    case ExprKind::FloorDiv: return of_quotient(node.operands[0].interval(), node.operands[1].interval());
    case ExprKind::FloorMod: return of_remainder(node.operands[0].interval(), node.operands[1].interval());
    case ExprKind::Sum: {
      Interval sum{node.number, node.number};
      for (size_t i = 0; i < node.operands.size(); ++i) {
        const Interval term = times(node.operands[i].interval(), {node.coefficients[i], node.coefficients[i]});
        sum = {saturating_sum(sum.low, term.low, kMin), saturating_sum(sum.high, term.high, kMax)};
      }
      return sum;
    }
    case ExprKind::Product: {
      Interval result{1, 1};
      for (const Expr& factor : node.operands) result = times(result, factor.interval());
      return result;
    }
    default: return whole_range(node.type);
  }
}

}  // namespace isorun::compiler
