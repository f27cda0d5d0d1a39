#pragma once

#include "compiler/schedule/cpu/dot_scheme.h"

/// How the operands of dot products are laid out.
namespace isorun::compiler::schedule {

/// Lays `element` out by batch, panel, dot product, column and step. Past the last column and step it is zero. Each
/// place on the first `taps` summed axes starts a new instruction.
int pack_panels(const Expr& element, const ContractAxes& roles, const Exprs& summed, const DotScheme& scheme,
                const Target& target, Plan& plan, size_t taps = 0);

/// The same for the second operand of `group`.
int pack_second(const Contraction& group, const DotScheme& scheme, const Target& target, Plan& plan, size_t taps = 0);

void fill_line(Writer& writer, int buffer, const Expr& first, int64_t count, int value);

/// How many elements past a line copy_line may overwrite.
inline constexpr int64_t kLineSlack = 64;

/// Stores `row` over the axes `summed` from `first` on, and then zeros up to `length`. `at` fixes its other axes.
void copy_line(Writer& writer, const Expr& row, Exprs summed, const ExprMap& at, int buffer, const Expr& first,
               int64_t length);

}  // namespace isorun::compiler::schedule
