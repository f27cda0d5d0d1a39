#pragma once

#include <functional>
#include <string_view>

#include "compiler/ir/expr/expr.h"

/// Python's numbers as expressions: an int is an Index, a float an F64 and a bool a Bool.
namespace isorun::compiler::import::aten {

/// Applies a function by its name in Python's `operator` or `math`, in torch or in SymPy, with no module before it.
/// Undefined if there is no such function of so many operands.
Expr apply_to_numbers(std::string_view function, const Exprs& operands);

/// Gives the value of a symbol, such as "s0", or of a path, such as "L['x'].size()[0]"; undefined if it is not known.
using NumberLookup = std::function<Expr(const std::string&)>;

/// The value of a Python expression, such as a guard or SymPy's form of a size. Undefined if it uses a name or a
/// function that is not known. Nothing is executed.
Expr evaluate_python(std::string_view text, const NumberLookup& lookup);

/// "s0" for SymPy's form of that symbol, and "" for any other expression.
std::string symbol_name(std::string_view expression);

}  // namespace isorun::compiler::import::aten
