#include "compiler/ir/tensor/facts.h"

#include <algorithm>

#include "base/work.h"

namespace isorun::compiler::tensor {
namespace {

bool compares_sizes(const Expr& e, ScalarOp op) { return e.is(op) && operand_type(e) == DType::Index; }

/// Whether subtracting one comparison from the other may cancel a term. Far cheaper than trying.
bool may_cancel(const Expr& fact, const Expr& claim) {
  const auto terms = [](const Expr& side) {
    return side.kind() == ExprKind::Sum ? std::span(side.operands()) : std::span(&side, side.is_constant() ? 0 : 1);
  };
  for (const Expr& side : claim.operands()) {
    for (const Expr& term : terms(side)) {
      if (term.is(ScalarOp::Min) || term.is(ScalarOp::Max)) return true;
      for (const Expr& other : fact.operands()) {
        if (std::ranges::count(terms(other), term) != 0) return true;
      }
    }
  }
  return false;
}

/// Whether `fact` implies `claim`, where both compare Index values.
bool implies(const Expr& fact, const Expr& claim) {
  count_work();
  if (!compares_sizes(claim, ScalarOp::Le) ||
      !(compares_sizes(fact, ScalarOp::Le) || compares_sizes(fact, ScalarOp::Eq)))
    return false;
  if (!may_cancel(fact, claim)) return false;
  const Expr slack = fact.operand(1) - fact.operand(0);
  const Expr wanted = claim.operand(1) - claim.operand(0);
  return le(slack, wanted).is_true() || (fact.is(ScalarOp::Eq) && le(-slack, wanted).is_true());
}

struct Knowledge {
  const Facts& first;
  const Facts& second;
  Exprs related;

  bool states(const Expr& condition) const { return first.contains(condition) || second.contains(condition); }
};

std::optional<bool> decide_from(const Knowledge& knowledge, const Expr& condition) {
  if (condition.is_constant()) return condition.is_true();
  if (knowledge.states(condition)) return true;
  const Expr opposite = !condition;
  if (knowledge.states(opposite)) return false;
  if (knowledge.related.empty() || condition.kind() != ExprKind::Scalar) return std::nullopt;
  if (operand_type(condition) == DType::Index) {
    const bool equates = condition.is(ScalarOp::Eq);
    const Expr below = equates ? lt(condition.operand(0), condition.operand(1)) : Expr();
    const Expr above = equates ? gt(condition.operand(0), condition.operand(1)) : Expr();
    for (const Expr& fact : knowledge.related) {
      if (implies(fact, condition)) return true;
      if (implies(fact, opposite) || (equates && (implies(fact, below) || implies(fact, above)))) return false;
    }
  }
  if (operand_type(condition) != DType::Bool) return std::nullopt;
  Exprs operands = condition.operands();
  for (Expr& operand : operands) {
    if (const auto known = decide_from(knowledge, operand)) operand = boolean(*known);
  }
  const Expr simpler = rebuild(condition, std::move(operands));
  return simpler.is_constant() ? std::optional(simpler.is_true()) : std::nullopt;
}

}  // namespace

void Facts::add(const Expr& condition) {
  if (condition.is(ScalarOp::And)) {
    for (const Expr& part : condition.operands()) add(part);
    return;
  }
  add_whole(condition);
  // A size that is not its least value is above it.
  if (const Expr opposite = !condition; compares_sizes(opposite, ScalarOp::Eq)) {
    const Expr& a = opposite.operand(0);
    const Expr& b = opposite.operand(1);
    if (le(a, b).is_true()) add_whole(lt(a, b));
    if (le(b, a).is_true()) add_whole(lt(b, a));
  }
}

void Facts::add_whole(const Expr& condition) {
  if (condition.is_constant() || !known_.insert(condition).second) return;
  facts_.push_back(condition);
  for (const Expr& symbol : collect(condition, ExprKind::Symbol)) by_symbol_[symbol].push_back(condition);
}

void Facts::truncate(size_t count) {
  for (; facts_.size() > count; facts_.pop_back()) {
    known_.erase(facts_.back());
    for (const Expr& symbol : collect(facts_.back(), ExprKind::Symbol)) by_symbol_[symbol].pop_back();
  }
}

void Facts::append_related(const Expr& condition, Exprs& related) const {
  constexpr size_t kMostFacts = 48;
  const Exprs symbols = collect(condition, ExprKind::Symbol);
  ExprSet taken;
  for (const Expr& symbol : symbols) {
    const auto found = by_symbol_.find(symbol);
    if (found == by_symbol_.end()) continue;
    const std::span<const Expr> all = found->second;
    const size_t from_each_end = std::min(all.size(), std::max<size_t>(kMostFacts / 2 / symbols.size(), 1));
    for (const std::span<const Expr> end : {all.first(from_each_end), all.last(from_each_end)}) {
      std::ranges::copy_if(end, std::back_inserter(related),
                           [&](const Expr& fact) { return taken.insert(fact).second; });
    }
  }
}

std::optional<bool> decide(const Expr& condition, const Facts& first, const Facts& second) {
  const auto decide_whole = [&](const Expr& claim, Exprs& related) {
    Knowledge knowledge{first, second};
    first.append_related(claim, knowledge.related);
    second.append_related(claim, knowledge.related);
    const std::optional<bool> known = decide_from(knowledge, claim);
    related = std::move(knowledge.related);
    return known;
  };
  if (condition.is_constant()) return condition.is_true();
  if (first.contains(condition) || second.contains(condition)) return true;
  Exprs related;
  if (const auto known = decide_whole(condition, related)) return known;

  ExprMap fixed;
  for (const Expr& fact : related) {
    if (!compares_sizes(fact, ScalarOp::Eq)) continue;
    const size_t open = fact.operand(0).is_constant() ? 1 : 0;
    fixed.emplace(fact.operand(open), fact.operand(1 - open));
  }
  const Expr simpler = substitute(condition, fixed);
  return simpler == condition ? std::nullopt : decide_whole(simpler, related);
}

}  // namespace isorun::compiler::tensor
