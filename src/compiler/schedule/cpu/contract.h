#pragma once

#include "compiler/schedule/plan.h"

/// What the generators for narrow operands take from the general one.
namespace isorun::compiler::schedule {

/// Where there are several column axes, lays out the epilogue's constants over them all, so that no vector gathers.
void spread_constants(Contraction& group, Plan& plan);

/// Joins the last of `summed` for as long as `element` reads them as one run, and gives `element` over the new axes.
Expr join_run(Expr element, Exprs& summed);

/// Adds one launch, whose tasks compute each panel of the second operand in scratch even if it is constant.
void contract_expanding(const Contraction& group, const Target& target, Plan& plan);

}  // namespace isorun::compiler::schedule
