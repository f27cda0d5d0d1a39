#include "compiler/import/common/rank_choices.h"

#include "compiler/import/common/errors.h"
#include "compiler/import/common/specializations.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::import {

std::optional<bool> RankChoices::decide(tensor::Builder& builder, const Expr& condition, bool usual) {
  if (const std::optional<bool> known = builder.decide(condition)) return known;
  const bool holds = follows_sizes_ ? estimate(condition) != 0 : usual;
  if (!builder.restrict_inputs(holds ? condition : !condition)) return std::nullopt;
  is_usual_ &= holds == usual;
  ++count_;
  return holds;
}

void add_for_likely_ranks(const Options& options, FunctionRef<void(RankChoices&)> add) {
  RankChoices typical(true);
  RankChoices usual(false);
  const auto needs_usual = [&] { return options.examples.empty() && !typical.took_only_usual_sides(); };
  try {
    add(typical);
  } catch (const LimitError&) {
    throw;
  } catch (const UserError&) {
    if (!needs_usual()) throw;
    return add(usual);
  }
  if (!needs_usual()) return;
  try_add_specialization([&] {
    add(usual);
    return true;
  });
}

}  // namespace isorun::compiler::import
