#pragma once

#include "compiler/schedule/plan.h"

/// What the generators for narrow operands take from the general one.
namespace isorun::compiler::schedule {

/// Where there are several column axes, lays out the epilogue's constants over them all, so that no vector gathers.
void spread_constants(Contraction& group, Plan& plan);

/// Where a packing puts the elements of a second operand that is a whole table, with a row for each column of the
/// product.
std::optional<Packing::Rearrangement> rearrange_table(const Contraction& group, Plan& plan,
                                                      FunctionRef<Expr(const Expr& column, const Expr& step)> place);

/// Adds a launch that writes `element`, row-major over `axes`, to a new buffer.
int copy_at_run_time(const Exprs& axes, const Expr& element, const Target& target, Plan& plan);

/// Joins the last of `summed` for as long as `element` reads them as one run, and gives `element` over the new axes.
Expr join_run(Expr element, Exprs& summed);

/// Adds one launch, whose tasks compute each panel of the second operand in scratch even if it is constant.
void contract_expanding(const Contraction& group, const Target& target, Plan& plan);

}  // namespace isorun::compiler::schedule
