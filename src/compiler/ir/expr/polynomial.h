#pragma once

#include "compiler/ir/expr/expr.h"

/// Index arithmetic in canonical form, for this layer alone.
namespace isorun::compiler {

struct Term {
  /// A Product, or a single factor.
  Expr monomial;
  int64_t coefficient = 1;
};

/// offset + terms, open for editing.
struct Polynomial {
  std::vector<Term> terms;
  int64_t offset = 0;

  Polynomial() = default;
  explicit Polynomial(const Expr& e) { add(e); }

  void add(const Expr& e, int64_t scale = 1);
  /// Sorts and merges the terms, and puts quotients and remainders together again.
  Expr build() const;
};

/// |n|, but half of that for the lowest number. So it always fits, and divides `n`.
inline int64_t magnitude(int64_t n) { return n == Interval{}.low ? -(n / 2) : n < 0 ? -n : n; }

std::span<const Expr> factors_of(const Expr& monomial);

Expr index_add(const Expr& a, const Expr& b, int64_t scale_of_b);
Expr index_multiply(const Expr& a, const Expr& b);
Expr index_floor_div(const Expr& a, const Expr& divisor);
Expr index_floor_mod(const Expr& a, const Expr& divisor);
Expr index_le(const Expr& a, const Expr& b);
Expr index_eq(const Expr& a, const Expr& b);

/// Whether a <= b follows from intervals and from the extents of axes.
bool provably_le(const Expr& a, const Expr& b);

struct Division {
  Expr quotient;
  Expr remainder;
};

/// `a` as quotient * divisor + remainder with no new FloorDiv, if the remainder provably lies in [0, divisor).
std::optional<Division> divide_cleanly(const Expr& a, const Expr& divisor);

}  // namespace isorun::compiler
