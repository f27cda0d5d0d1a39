#pragma once

#include "compiler/ir/expr/fresh.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler {

/// Finds one of `axes` that `exprs` divide by a factor of its extent, as they do to undo a reshape. It is replaced in
/// `axes` by two new ones, and the result says what it stands for. Empty if there is none for which `allows` holds.
ExprMap split_divided_axis(const Exprs& exprs, Exprs& axes, FreshNames& names,
                           FunctionRef<bool(const Expr& axis, const Expr& period)> allows);

}  // namespace isorun::compiler
