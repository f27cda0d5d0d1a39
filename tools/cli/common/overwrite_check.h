#pragma once

#include "tools/cli/common/command.h"

namespace isorun::tools::cli {

bool is_same_file(const std::string& first, const std::string& second);

/// Refuses, before any work is done, an output that would replace an input, another output, or a file of another kind
/// than it writes. An option that takes the word after it is easily given a model by mistake.
void require_safe_outputs(const std::vector<Argument>& arguments);

}  // namespace isorun::tools::cli
