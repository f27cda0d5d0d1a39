#include <algorithm>
#include <numeric>

#include "compiler/ir/expr/node.h"
#include "compiler/ir/expr/polynomial.h"

namespace isorun::compiler {
namespace {

/// term / divisor, where that is a monomial.
std::optional<Expr> divide_term(const Term& term, const Term& divisor) {
  if (divisor.coefficient != -1 && term.coefficient % divisor.coefficient != 0) return std::nullopt;
  Exprs factors(factors_of(term.monomial).begin(), factors_of(term.monomial).end());
  for (const Expr& factor : factors_of(divisor.monomial)) {
    const auto found = std::ranges::find(factors, factor);
    if (found == factors.end()) return std::nullopt;
    factors.erase(found);
  }
  return product(factors) * floor_quotient(term.coefficient, divisor.coefficient);
}

Division take_multiples_of_constant(const Expr& a, int64_t divisor) {
  const Polynomial sum(a);
  Polynomial quotient;
  Polynomial rest;
  for (const Term& term : sum.terms) {
    if (term.coefficient % divisor == 0) {
      quotient.add(term.monomial, term.coefficient / divisor);
    } else {
      rest.terms.push_back(term);
    }
  }
  quotient.offset = floor_quotient(sum.offset, divisor);
  rest.offset = sum.offset % divisor;
  if (rest.offset < 0) rest.offset += divisor;
  return {quotient.build(), rest.build()};
}

/// Moves the evident multiples of a divisor, which is not negative, into the quotient. The remainder may be anything.
Division take_multiples(const Expr& a, const Expr& divisor) {
  if (const auto fixed = divisor.as_int()) return take_multiples_of_constant(a, *fixed);

  const Polynomial parts(divisor);
  const Term lead =
      *std::ranges::max_element(parts.terms, {}, [](const Term& term) { return factors_of(term.monomial).size(); });
  Division result{0, a};
  constexpr int kMostSteps = 16;
  for (int step = 0; step < kMostSteps; ++step) {
    std::optional<Expr> multiple;
    for (const Term& term : Polynomial(result.remainder).terms) {
      if (!multiple) multiple = divide_term(term, lead);
    }
    if (!multiple) break;
    result = {result.quotient + *multiple, result.remainder - *multiple * divisor};
  }
  const bool divisor_is_monomial = parts.terms.size() == 1 && parts.offset == 0;
  const bool helps = divisor_is_monomial || Polynomial(result.remainder).terms.size() < Polynomial(a).terms.size();
  return helps ? result : Division{0, a};
}

/// Finishes a division whose remainder stays between two neighbouring multiples of the divisor.
std::optional<Division> settle(const Division& division, const Expr& divisor) {
  const Interval range = division.remainder.interval();
  const int64_t least = std::max<int64_t>(divisor.interval().low, 1);
  int64_t carry = 0;
  if (divisor.is_constant()) {
    carry = floor_quotient(range.low, least);
    if (carry != floor_quotient(range.high, least)) return std::nullopt;
  } else if (range.low >= -least && range.high < 0) {
    carry = -1;
  } else if (range.low < 0 || (range.high >= least && !provably_le(division.remainder + 1, divisor))) {
    return std::nullopt;
  }
  return Division{division.quotient + carry, division.remainder - divisor * carry};
}

/// A proper factor of `divisor` that divides `a` cleanly: then a / divisor = quotient / cofactor.
struct CommonFactor {
  Expr factor;
  Expr cofactor;
  Division division;
};

std::optional<CommonFactor> find_common_factor(const Expr& a, const Expr& divisor) {
  const Polynomial parts(divisor);
  int64_t content = magnitude(parts.offset);
  for (const Term& term : parts.terms) content = std::gcd(content, magnitude(term.coefficient));
  std::vector<int64_t> numbers;
  for (const Term& term : Polynomial(a).terms) numbers.push_back(std::gcd(content, magnitude(term.coefficient)));
  std::ranges::sort(numbers, std::greater{});
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());

  Exprs candidates(numbers.begin(), numbers.end());
  if (parts.terms.size() == 1 && parts.offset == 0) {
    for (const Expr& factor : factors_of(parts.terms[0].monomial)) candidates.push_back(factor);
  }
  for (const Expr& factor : candidates) {
    if (factor.as_int() == 1 || factor == divisor || factor.interval().low < 0) continue;
    const auto division = divide_cleanly(a, factor);
    if (division && !division->quotient.is_constant()) {
      return CommonFactor{factor, take_multiples(divisor, factor).quotient, *division};
    }
  }
  return std::nullopt;
}

/// For x % m: m / divisor, if that is exact.
std::optional<Expr> periods_in(const Expr& e, const Expr& divisor) {
  if (e.kind() != ExprKind::FloorMod || e.operand(1).interval().low < 0) return std::nullopt;
  const Division division = take_multiples(e.operand(1), divisor);
  return division.remainder.as_int() == 0 ? std::optional(division.quotient) : std::nullopt;
}

/// Whether the fixed parts of two divisors may be multiplied and still suit a 32-bit Index.
bool product_stays_small(const Expr& a, const Expr& b) {
  return static_cast<double>(a.interval().low) * static_cast<double>(b.interval().low) < 0x1p30;
}

/// The quotient of something with no evident multiple of `divisor` left in it.
Expr quotient_of_rest(const Expr& rest, const Expr& divisor) {
  if (const auto common = find_common_factor(rest, divisor)) {
    return index_floor_div(common->division.quotient, common->cofactor);
  }
  if (const auto periods = periods_in(rest, divisor)) {
    return index_floor_mod(index_floor_div(rest.operand(0), divisor), *periods);
  }
  const Polynomial sum(rest);
  if (sum.terms.size() == 1 && sum.terms[0].coefficient == 1) {
    const Expr& inner = sum.terms[0].monomial;
    const bool nests = inner.kind() == ExprKind::FloorDiv && inner.operand(1).interval().low >= 0;
    if (nests && product_stays_small(inner.operand(1), divisor)) {
      return index_floor_div(inner.operand(0) + inner.operand(1) * sum.offset, inner.operand(1) * divisor);
    }
  }
  return adopt({.kind = ExprKind::FloorDiv, .operands = {rest, divisor}});
}

}  // namespace

std::optional<Division> divide_cleanly(const Expr& a, const Expr& divisor) {
  return settle(take_multiples(a, divisor), divisor);
}

Expr index_floor_div(const Expr& a, const Expr& divisor) {
  if (divisor.as_int() == 0) return 0;
  if (a.is_constant() && divisor.is_constant()) return floor_quotient(*a.as_int(), *divisor.as_int());
  if (divisor.interval().low < 0) {
    if (divisor.interval().high <= 0 && divisor.interval().low > Interval{}.low) return index_floor_div(-a, -divisor);
    return adopt({.kind = ExprKind::FloorDiv, .operands = {a, divisor}});
  }
  const Division division = take_multiples(a, divisor);
  if (const auto settled = settle(division, divisor)) return settled->quotient;
  return division.quotient + quotient_of_rest(division.remainder, divisor);
}

Expr index_floor_mod(const Expr& a, const Expr& divisor) {
  if (divisor.as_int() == 0) return 0;
  if (a.is_constant() && divisor.is_constant()) return a - divisor * index_floor_div(a, divisor);
  const auto remainder_of = [&](const Expr& x) {
    return adopt({.kind = ExprKind::FloorMod, .operands = {x, divisor}, .quotient = index_floor_div(x, divisor)});
  };
  if (divisor.interval().low < 0) return remainder_of(a);
  const Division division = take_multiples(a, divisor);
  if (const auto settled = settle(division, divisor)) return settled->remainder;
  const Expr& rest = division.remainder;
  if (const auto common = find_common_factor(rest, divisor)) {
    return common->factor * index_floor_mod(common->division.quotient, common->cofactor) + common->division.remainder;
  }
  if (periods_in(rest, divisor)) return index_floor_mod(rest.operand(0), divisor);
  return remainder_of(rest);
}

}  // namespace isorun::compiler
