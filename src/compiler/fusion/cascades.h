#pragma once

#include "compiler/fusion/steps.h"

namespace isorun::compiler::fusion {

/// Makes one step, whose group is a Cascade, of those runs of steps that together save most by `judge`. `escapes` is
/// that of the function's values. Nested blocks are left as they are.
void join_cascades(const std::vector<bool>& escapes, CascadeJudge judge, std::vector<Step>& steps);

}  // namespace isorun::compiler::fusion
