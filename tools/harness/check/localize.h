#pragma once

#include "tools/harness/cases/case.h"
#include "tools/harness/engines/engine.h"

namespace isorun::tools::harness {

/// Finds the first node of a case's model whose value on `engine` departs from that on `reference`, and writes a case
/// of it, on the inputs that it has in the model, to `folder`. Says what it found, or why it found nothing.
/// If it `is_exact`, a value departs by any bit.
std::string localize(const Case& test, const DataSet& set, Mode mode, Engine& engine, Engine& reference,
                     const std::string& folder, bool is_exact);

}  // namespace isorun::tools::harness
