#pragma once

#include "tools/harness/cases/case.h"
#include "tools/harness/engines/engine.h"
#include "tools/harness/results/results.h"

namespace isorun::tools::harness {

/// Runs all data sets of a case once, and gives a Pass, Fail or Skip. `reference` is set if the case needs one.
Result try_case(const Case& test, Mode mode, Engine& engine, Engine* reference);

}  // namespace isorun::tools::harness
