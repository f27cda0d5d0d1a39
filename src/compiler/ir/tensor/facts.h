#pragma once

#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::tensor {

/// Bool host values that are known to hold. Asking costs the same however many there are.
class Facts {
 public:
  void add(const Expr& condition);

  size_t size() const { return facts_.size(); }
  /// Forgets all but the first `count`.
  void truncate(size_t count);

  bool contains(const Expr& condition) const { return known_.contains(condition); }
  /// Appends some that share a symbol with `condition`: the oldest, which are about the inputs, and the newest.
  void append_related(const Expr& condition, Exprs& related) const;

 private:
  void add_whole(const Expr& condition);

  Exprs facts_;
  ExprSet known_;
  std::unordered_map<Expr, Exprs, ExprHasher> by_symbol_;
};

/// The value of a Bool host value, if it follows from ranges and from one fact for each of its parts.
std::optional<bool> decide(const Expr& condition, const Facts& first, const Facts& second);

}  // namespace isorun::compiler::tensor
