#pragma once

#include "base/function_ref.h"

namespace isorun::compiler::import {

/// For the specializations that a model can do without: a wrong guess, or a shape that is no longer constant, may make
/// a valid model impossible to lower. Gives what `add` gives, or false if that refuses the model.
bool try_add_specialization(FunctionRef<bool()> add);

/// Adds the specializations of one entry point: one that assumes what is likely of the input sizes and, if that narrows
/// them, a general one. `add` appends one specialization, and says whether it serves inputs of every size.
void add_specializations(FunctionRef<bool(bool speculate)> add);

}  // namespace isorun::compiler::import
