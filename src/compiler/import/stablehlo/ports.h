#pragma once

#include "compiler/import/stablehlo/lowering.h"
#include "compiler/interface/import_options.h"

namespace isorun::compiler::import::stablehlo {

/// For each input size, by the number of its symbol, an earlier one that it must equal.
using EqualSizes = std::map<int64_t, Expr>;

/// The names of the arguments of a function: those that the exporter recorded, else those in the text.
std::vector<std::string> argument_names(const Module& module, const Operation& function);

/// The tensors in a tuple are NAME.0, NAME.1 and so on. Tokens are left out.
Values declare_inputs(Builder& b, const Module& module, const Operation& function, const Options& options,
                      const EqualSizes& equal);
void declare_outputs(Builder& b, const Operation& function, const Values& results);

/// The text has no names for dynamic sizes. This finds those that every run checks to be equal, since code is better if
/// they are one symbol.
EqualSizes find_equal_sizes(const tensor::Function& function);

}  // namespace isorun::compiler::import::stablehlo
