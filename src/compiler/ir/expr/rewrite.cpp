#include "compiler/ir/expr/rewrite.h"

#include <algorithm>

#include "base/error.h"
#include "base/work.h"
#include "compiler/ir/expr/node.h"
#include "compiler/ir/expr/polynomial.h"

namespace isorun::compiler {
namespace {

/// Rebuilds expressions from the leaves up, each distinct node once. `before` may settle a node without its operands
/// being looked at; `after` sees the others once they are rebuilt.
class Rewriter {
 public:
  Rewriter(FunctionRef<Expr(const Expr&)> before, FunctionRef<Expr(const Expr&, const Expr&)> after)
      : before_(before), after_(after) {}

  Expr rewrite(const Expr& e) {
    count_work();
    if (Expr settled = before_(e); settled.defined()) return settled;
    if (const auto found = done_.find(e); found != done_.end()) return found->second;
    Expr rebuilt = e;
    if (!hides_operands(e.kind())) {
      Exprs operands;
      for (const Expr& operand : e.operands()) operands.push_back(rewrite(operand));
      if (operands != e.operands()) rebuilt = rebuild(e, std::move(operands));
    }
    return done_[e] = after_ ? after_(e, rebuilt) : rebuilt;
  }

 private:
  FunctionRef<Expr(const Expr&)> before_;
  FunctionRef<Expr(const Expr&, const Expr&)> after_;
  ExprMap done_;
};

}  // namespace

void visit(std::span<const Expr> roots, FunctionRef<bool(const Expr&)> see) {
  std::unordered_set<Hash, HashHasher> seen;
  std::vector<const Expr*> pending;
  const auto push_all = [&](std::span<const Expr> list) {
    for (size_t i = list.size(); i-- > 0;) pending.push_back(&list[i]);
  };
  push_all(roots);
  while (!pending.empty()) {
    const Expr& e = *pending.back();
    pending.pop_back();
    count_work();
    if (seen.insert(e.hash()).second && see(e) && !hides_operands(e.kind())) push_all(e.operands());
  }
}

void visit(const Expr& root, FunctionRef<bool(const Expr&)> see) { visit(std::span(&root, 1), see); }

Exprs collect(std::span<const Expr> roots, ExprKind kind) {
  Exprs found;
  visit(roots, [&](const Expr& e) {
    if (e.kind() == kind) found.push_back(e);
    return e.contains(kind);
  });
  return found;
}

Exprs collect(const Expr& root, ExprKind kind) { return collect(std::span(&root, 1), kind); }

void visit_new_symbols(std::span<const Expr> roots, ExprSet& seen, FunctionRef<void(const Expr&)> see) {
  struct Task {
    Expr symbol;
    bool is_entered = false;
  };
  std::vector<Task> pending;
  const auto push_all = [&](std::span<const Expr> exprs) {
    for (const Expr& symbol : collect(exprs, ExprKind::Symbol)) {
      if (!seen.contains(symbol)) pending.push_back({symbol});
    }
  };
  push_all(roots);
  while (!pending.empty()) {
    const Expr symbol = pending.back().symbol;
    if (!seen.contains(symbol) && !std::exchange(pending.back().is_entered, true)) {
      push_all(symbol.operands());
      continue;
    }
    pending.pop_back();
    if (seen.insert(symbol).second) see(symbol);
  }
}

bool depends_on(const Expr& e, const Expr& part) {
  const uint64_t bit = leaf_bit(part.hash());
  if (part.is_constant() || (node_of(e).leaves & bit) == 0) return false;
  bool found = false;
  visit(e, [&](const Expr& node) {
    found = found || node == part;
    return !found && (node_of(node).leaves & bit) != 0;
  });
  return found;
}

bool depends_on_any(const Expr& e, std::span<const Expr> parts) {
  return std::ranges::any_of(parts, [&](const Expr& part) { return depends_on(e, part); });
}

Expr rebuild(const Expr& e, Exprs operands) {
  switch (e.kind()) {
    case ExprKind::Axis: return axis(e.id(), operands[0]);
    case ExprKind::Load: return load(e.id(), e.type(), std::span(operands).subspan(1), operands[0]);
    case ExprKind::Scalar:
      if (e.op() == ScalarOp::Cast) return cast(e.type(), operands[0]);
      if (e.op() == ScalarOp::Bitcast) return bitcast(e.type(), operands[0]);
      return scalar_op(e.op(), std::move(operands));
    case ExprKind::Math: return math_call(static_cast<MathFunction>(e.id()), std::move(operands));
    case ExprKind::Sum: {
      Polynomial sum(e.offset());
      for (size_t i = 0; i < operands.size(); ++i) sum.add(operands[i], e.coefficients()[i]);
      return sum.build();
    }
    case ExprKind::Product: return product(operands);
    case ExprKind::FloorDiv: return floor_div(operands[0], operands[1]);
    case ExprKind::FloorMod: return floor_mod(operands[0], operands[1]);
    default: return e;
  }
}

Expr substitute(const Expr& e, const ExprMap& replacements) {
  uint64_t leaves = 0;
  for (const auto& [from, to] : replacements) leaves |= node_of(from).leaves;
  const auto before = [&](const Expr& node) {
    if ((node_of(node).leaves & leaves) == 0) return node;
    const auto found = replacements.find(node);
    return found == replacements.end() ? Expr() : found->second;
  };
  return Rewriter(before, {}).rewrite(e);
}

ExprMap make_substitution(std::span<const Expr> from, std::span<const Expr> to) {
  ISORUN_ASSERT(from.size() == to.size());
  ExprMap replacements;
  for (size_t i = 0; i < from.size(); ++i) {
    if (!from[i].is_constant() && from[i] != to[i]) replacements.emplace(from[i], to[i]);
  }
  return replacements;
}

Expr substitute(const Expr& e, std::span<const Expr> from, std::span<const Expr> to) {
  return substitute(e, make_substitution(from, to));
}

Expr transform(const Expr& e, ExprKind kind, FunctionRef<Expr(const Expr&)> change) {
  const auto before = [&](const Expr& node) { return node.contains(kind) ? Expr() : node; };
  const auto after = [&](const Expr& old, const Expr& rebuilt) {
    return old.kind() == kind && rebuilt.kind() == kind ? change(rebuilt) : rebuilt;
  };
  return Rewriter(before, after).rewrite(e);
}

Exprs conjuncts_of(const Expr& condition) {
  Exprs parts;
  visit(condition, [&](const Expr& e) {
    if (!e.is(ScalarOp::And) && !e.is_true()) parts.push_back(e);
    return e.is(ScalarOp::And);
  });
  return parts;
}

Expr predicated(const Expr& value, const Expr& predicate) {
  if (predicate.is_true()) return value;
  const auto restrict = [&](const Expr& e) { return load(e.id(), e.type(), e.position(), e.predicate() & predicate); };
  const Expr restricted = transform(value, ExprKind::Load, restrict);
  const bool converts =
      value.is(ScalarOp::Cast) && operand_type(value) != DType::F8E8M0 && value.type() != DType::F8E8M0;
  const bool gives_zero = (converts ? value.operand(0) : value).kind() == ExprKind::Load;
  return gives_zero ? restricted : select(predicate, restricted, constant_bits(value.type(), 0));
}

Bits typical_bits(const Expr& e) {
  if (const std::optional<Bits>& known = node_of(e).typical) return *known;
  const Expr typical =
      transform(e, ExprKind::Symbol, [](const Expr& symbol) { return constant_bits(symbol.type(), symbol.hint()); });
  if (typical.is_constant()) return typical.bits();
  // What remains depends on an axis, on data or on an elementary function.
  constexpr int64_t kGuess = 16;
  return from_int(e.type(), std::clamp(kGuess, typical.interval().low, typical.interval().high));
}

int64_t estimate(const Expr& size) { return static_cast<int64_t>(typical_bits(size)); }

int operation_count(std::span<const Expr> exprs) {
  constexpr int kMathOperations = 16;
  // More than any pass adds to.
  constexpr int kIntricateOperations = 512;
  int count = 0;
  visit(exprs, [&](const Expr& e) {
    if (e.is_host_value() || e.kind() == ExprKind::Axis || e.kind() == ExprKind::Variable) return false;
    count +=
        e.kind() == ExprKind::Math && e.id() < static_cast<int64_t>(MathFunction::NativeExp2) ? kMathOperations : 1;
    if (e.type() == DType::Index && !e.contains(ExprKind::Load) && e.tree_size() > kMostPositionSize) {
      count += kIntricateOperations;
      return false;
    }
    return true;
  });
  return count;
}

std::vector<DType> types_of(std::span<const Expr> exprs) {
  std::vector<DType> types;
  for (const Expr& e : exprs) types.push_back(e.type());
  return types;
}

}  // namespace isorun::compiler
