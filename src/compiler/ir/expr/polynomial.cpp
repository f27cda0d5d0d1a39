#include "compiler/ir/expr/polynomial.h"

#include <algorithm>

#include "compiler/ir/expr/node.h"

namespace isorun::compiler {
namespace {

int64_t wrapping_sum(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<Bits>(a) + static_cast<Bits>(b)); }

int64_t wrapping_product(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<Bits>(a) * static_cast<Bits>(b));
}

void merge_terms(std::vector<Term>& terms) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return a.monomial.hash() < b.monomial.hash(); });
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (!merged.empty() && merged.back().monomial == term.monomial) {
      merged.back().coefficient = wrapping_sum(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  terms = std::move(merged);
}

Expr monomial_of(Exprs factors) {
  if (factors.empty()) return 1;
  if (factors.size() == 1) return factors[0];
  std::ranges::sort(factors, [](const Expr& a, const Expr& b) { return a.hash() < b.hash(); });
  return adopt({.kind = ExprKind::Product, .operands = std::move(factors)});
}

/// Replaces `term` and the terms of `partner` by `whole`, if `sum` has them all.
bool replace_pair(Polynomial& sum, const Term& term, const Expr& partner, const Expr& whole) {
  const Polynomial wanted(partner);
  const bool present = !wanted.terms.empty() && std::ranges::all_of(wanted.terms, [&](const Term& part) {
    return std::ranges::any_of(sum.terms, [&](const Term& other) {
      return other.monomial == part.monomial && other.coefficient == part.coefficient;
    });
  });
  if (!present) return false;
  sum.add(term.monomial, wrapping_product(term.coefficient, -1));
  sum.add(partner, -1);
  sum.add(whole);
  merge_terms(sum.terms);
  return true;
}

/// Whether each factor of each term of `e` is a factor of some term of `sum`.
bool has_factors_of(const Polynomial& sum, const Expr& e) {
  const auto is_present = [&](const Expr& factor) {
    return std::ranges::any_of(
        sum.terms, [&](const Term& term) { return std::ranges::count(factors_of(term.monomial), factor) != 0; });
  };
  return std::ranges::all_of(Polynomial(e).terms, [&](const Term& term) {
    return std::ranges::all_of(factors_of(term.monomial), is_present);
  });
}

/// A quick test of whether `remainder`, a FloorMod, may be what is left of `e`: that only ever drops terms, but for
/// turning x % (m * n) into x.
bool may_be_remainder_of(const Expr& remainder, const Expr& e) {
  return has_factors_of(Polynomial(e), remainder.operand(0)) || e.kind() == ExprKind::FloorMod;
}

/// With `term` = scale * (x % d), applies x % d + d * (x / d) = x, or x % d + d * (x / d % e) = x % (d * e).
bool rejoin(Polynomial& sum, const Term& term, size_t place) {
  const std::span<const Expr> factors = factors_of(term.monomial);
  const Expr& x = factors[place].operand(0);
  const Expr& d = factors[place].operand(1);
  const Expr& quotient = node_of(factors[place]).quotient;
  const auto scale = [&] {
    Exprs others(factors.begin(), factors.end());
    others.erase(others.begin() + static_cast<ptrdiff_t>(place));
    return monomial_of(std::move(others)) * term.coefficient;
  };
  if (has_factors_of(sum, quotient) && replace_pair(sum, term, scale() * d * quotient, scale() * x)) return true;

  if (d.interval().low < 0) return false;
  Exprs moduli;
  for (const Term& other : sum.terms) {
    for (const Expr& factor : factors_of(other.monomial)) {
      if (factor.kind() == ExprKind::FloorMod && factor != factors[place] && factor.operand(1).interval().low >= 0 &&
          may_be_remainder_of(factor, quotient) && factor == index_floor_mod(quotient, factor.operand(1))) {
        moduli.push_back(factor.operand(1));
      }
    }
  }
  return std::ranges::any_of(moduli, [&](const Expr& e) {
    const Expr whole = index_floor_mod(x, d * e);
    return whole.kind() == ExprKind::FloorMod &&
           replace_pair(sum, term, scale() * d * index_floor_mod(quotient, e), scale() * whole);
  });
}

bool rejoin_any(Polynomial& sum) {
  const auto divides = [](const Term& term) {
    return term.monomial.contains(ExprKind::FloorDiv) || term.monomial.contains(ExprKind::FloorMod);
  };
  if (std::ranges::count_if(sum.terms, divides) < 2) return false;
  for (const Term& term : std::vector(sum.terms)) {
    const std::span<const Expr> factors = factors_of(term.monomial);
    for (size_t i = 0; i < factors.size(); ++i) {
      if (factors[i].kind() == ExprKind::FloorMod && rejoin(sum, term, i)) return true;
    }
  }
  return false;
}

}  // namespace

void Polynomial::add(const Expr& e, int64_t scale) {
  if (e.kind() != ExprKind::Constant && e.kind() != ExprKind::Sum) {
    terms.push_back({e, scale});
    return;
  }
  offset = wrapping_sum(offset, wrapping_product(e.offset(), scale));
  for (size_t i = 0; i < e.operands().size(); ++i) {
    terms.push_back({e.operand(i), wrapping_product(e.coefficients()[i], scale)});
  }
}

Expr Polynomial::build() const {
  Polynomial sum = *this;
  merge_terms(sum.terms);
  while (rejoin_any(sum)) {
  }
  if (sum.terms.empty()) return sum.offset;
  if (sum.terms.size() == 1 && sum.terms[0].coefficient == 1 && sum.offset == 0) return sum.terms[0].monomial;
  ExprNode node{.kind = ExprKind::Sum, .number = sum.offset};
  for (Term& term : sum.terms) {
    node.operands.push_back(std::move(term.monomial));
    node.coefficients.push_back(term.coefficient);
  }
  return adopt(std::move(node));
}

std::span<const Expr> factors_of(const Expr& monomial) {
  return monomial.kind() == ExprKind::Product ? std::span(monomial.operands()) : std::span(&monomial, 1);
}

Expr index_add(const Expr& a, const Expr& b, int64_t scale_of_b) {
  if (b.as_int() == 0) return a;
  if (a.as_int() == 0 && scale_of_b == 1) return b;
  Polynomial sum(a);
  sum.add(b, scale_of_b);
  return sum.build();
}

Expr index_multiply(const Expr& a, const Expr& b) {
  if (const auto scale = a.as_int()) return index_add(0, b, *scale);
  if (const auto scale = b.as_int()) return index_add(0, a, *scale);
  const Polynomial left(a);
  const Polynomial right(b);
  // The terms of an address would otherwise multiply with each dimension whose size is a sum.
  constexpr size_t kMostProducts = 64;
  if ((left.terms.size() + (left.offset != 0)) * (right.terms.size() + (right.offset != 0)) > kMostProducts) {
    const auto named = [](const Expr& e) {
      return e.kind() == ExprKind::Sum && e.is_host_value() ? name_host_value(e) : e;
    };
    if (named(a) != a || named(b) != b) return index_multiply(named(a), named(b));
  }
  Polynomial sum;
  sum.add(b, left.offset);
  for (const Term& x : left.terms) {
    sum.add(x.monomial, wrapping_product(x.coefficient, right.offset));
    for (const Term& y : right.terms) {
      Exprs factors(factors_of(x.monomial).begin(), factors_of(x.monomial).end());
      factors.insert(factors.end(), factors_of(y.monomial).begin(), factors_of(y.monomial).end());
      sum.add(monomial_of(std::move(factors)), wrapping_product(x.coefficient, y.coefficient));
    }
  }
  return sum.build();
}

}  // namespace isorun::compiler
