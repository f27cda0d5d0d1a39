#pragma once

#include "compiler/fusion/steps.h"

namespace isorun::compiler::fusion {

/// Makes one step, whose group is a Chain, of each product of a few rows with weights and the steps next to it that
/// only serve it; and of a product of some more rows and the norm of its result. `escapes` is that of the function's
/// values. Nested blocks are left as they are.
void join_chains(const std::vector<bool>& escapes, bool is_loop_body, std::vector<Step>& steps);

}  // namespace isorun::compiler::fusion
