#include <algorithm>

#include "compiler/ir/expr/node.h"
#include "compiler/ir/expr/polynomial.h"

namespace isorun::compiler {
namespace {

/// An expression in symbols that `e` never goes above (`upper`) or below. It may be `e` itself.
Expr bound(const Expr& e, bool upper) {
  if (e.is_host_value() || e.tree_size() > 4 * kMostPositionSize) return e;
  switch (e.kind()) {
    case ExprKind::Axis: return upper ? bound(e.extent(), true) - 1 : Expr(0);
    case ExprKind::Sum: {
      Polynomial sum(e.offset());
      for (size_t i = 0; i < e.operands().size(); ++i) {
        sum.add(bound(e.operand(i), upper == (e.coefficients()[i] > 0)), e.coefficients()[i]);
      }
      return sum.build();
    }
    case ExprKind::Product: {
      if (std::ranges::any_of(e.operands(), [](const Expr& factor) { return factor.interval().low < 0; })) return e;
      if (!upper) return e.interval().low;
      Expr result = 1;
      for (const Expr& factor : e.operands()) result = result * bound(factor, true);
      return result;
    }
    case ExprKind::FloorDiv: {
      const Expr& divisor = e.operand(1);
      return divisor.is_host_value() && divisor.interval().low >= 0 ? floor_div(bound(e.operand(0), upper), divisor)
                                                                    : e;
    }
    case ExprKind::FloorMod:
      if (e.operand(1).interval().low < 0) return e;
      return upper ? bound(e.operand(1), true) - 1 : Expr(0);
    default: return e;
  }
}

/// False for a constant that would overflow in a sum, once it is multiplied by `scale`.
bool is_bounded(const Expr& e, int64_t scale = 1) {
  const int64_t limit = (int64_t{1} << 62) / magnitude(scale);
  return !e.is_constant() || (e.interval().low > -limit && e.interval().low < limit);
}

bool provably_not_negative(const Expr& e, int depth) {
  if (e.interval().low >= 0) return true;
  if (e.interval().high < 0) return false;
  if (const Expr least = bound(e, false); least != e && least.is_host_value() && provably_not_negative(least, depth)) {
    return true;
  }
  if (depth == 0) return false;
  // A minimum is below, and a maximum above, each of its operands.
  for (const Term& term : Polynomial(e).terms) {
    const Expr& part = term.monomial;
    if (!part.is(ScalarOp::Min) && !part.is(ScalarOp::Max)) continue;
    const auto holds_for = [&](const Expr& side) {
      return is_bounded(side, term.coefficient) &&
             provably_not_negative(e + (side - part) * term.coefficient, depth - 1);
    };
    const bool one_suffices = part.is(ScalarOp::Max) == (term.coefficient > 0);
    return one_suffices ? std::ranges::any_of(part.operands(), holds_for)
                        : std::ranges::all_of(part.operands(), holds_for);
  }
  return false;
}

/// `0 op difference`, with the negative terms moved to the left.
Expr compare_with_zero(ScalarOp op, const Expr& difference) {
  const Polynomial sum(difference);
  Polynomial left;
  Polynomial right;
  for (const Term& term : sum.terms) {
    if (term.coefficient < 0 && term.coefficient != Interval{}.low) {
      left.add(term.monomial, -term.coefficient);
    } else {
      right.add(term.monomial, term.coefficient);
    }
  }
  if (right.terms.empty()) {
    right.offset = sum.offset;
  } else {
    left.add(sum.offset, -1);
  }
  return adopt({.kind = ExprKind::Scalar, .type = DType::Bool, .op = op, .operands = {left.build(), right.build()}});
}

}  // namespace

bool provably_le(const Expr& a, const Expr& b) {
  const bool exact = a.is_constant() && b.is_constant();
  if (a.interval().high <= b.interval().low && (exact || a.interval().high != Interval{}.high)) return true;
  if (b.as_int() == Interval{}.high || a.as_int() == Interval{}.low) return true;
  constexpr int kDepth = 2;
  return is_bounded(a) && is_bounded(b) && provably_not_negative(b - a, kDepth);
}

Expr index_le(const Expr& a, const Expr& b) {
  if (provably_le(a, b)) return boolean(true);
  if (b.interval().high < a.interval().low) return boolean(false);
  if (!is_bounded(a) || !is_bounded(b)) {
    return adopt({.kind = ExprKind::Scalar, .type = DType::Bool, .op = ScalarOp::Le, .operands = {a, b}});
  }
  if (provably_le(b + 1, a)) return boolean(false);

  // 0 <= d just when 0 <= d / g. This drops small terms, such as the lane in 8 * i + lane < 48.
  const Expr difference = b - a;
  std::vector<int64_t> scales;
  for (const Term& term : Polynomial(difference).terms) scales.push_back(magnitude(term.coefficient));
  std::ranges::sort(scales, std::greater{});
  for (const int64_t scale : scales) {
    if (scale <= 1) break;
    if (const auto division = divide_cleanly(difference, scale)) return index_le(0, division->quotient);
  }
  return compare_with_zero(ScalarOp::Le, difference);
}

Expr index_eq(const Expr& a, const Expr& b) {
  if (a == b) return boolean(true);
  if (a.interval().high < b.interval().low || b.interval().high < a.interval().low) return boolean(false);
  const Expr difference = b - a;
  if (provably_le(1, difference) || provably_le(difference, -1)) return boolean(false);
  const Polynomial sum(difference);
  if (sum.terms.empty()) return boolean(sum.offset == 0);
  const int64_t first = sum.terms[0].coefficient;
  if (magnitude(first) > 1) {
    const auto division = divide_cleanly(difference, magnitude(first));
    if (division && division->remainder.is_constant()) {
      return division->remainder.as_int() == 0 ? index_eq(0, division->quotient) : boolean(false);
    }
  }
  return compare_with_zero(ScalarOp::Eq, first > 0 ? -difference : difference);
}

}  // namespace isorun::compiler
