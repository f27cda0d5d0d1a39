#pragma once

#include "compiler/fusion/steps.h"

namespace isorun::compiler::fusion {

/// Where a Scatter only copies the result of the step before it into a slice, as a loop does with what it collects,
/// that step stores the slice too. Nested blocks are left as they are.
void join_slice_writes(std::vector<Step>& steps);

}  // namespace isorun::compiler::fusion
