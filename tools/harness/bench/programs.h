#pragma once

#include "tools/harness/engines/process.h"

namespace isorun::tools::harness::bench {

/// The lines that a program prints. If it fails, throws a UserError with what it said.
std::vector<std::string> lines_from(const std::vector<std::string>& command, const Interruption& interruption);

}  // namespace isorun::tools::harness::bench
