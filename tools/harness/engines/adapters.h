#pragma once

#include <optional>

#include "tools/harness/engines/process.h"

namespace isorun::tools::harness {

/// The engines that have an adapter in the folder `adapters`.
std::vector<std::string_view> adapter_names();

/// Runs that adapter in $ISORUN_PYTHON, or else in python3.
std::optional<CommandLine> adapter_command(std::string_view engine);

}  // namespace isorun::tools::harness
