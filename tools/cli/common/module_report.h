#pragma once

#include <optional>

#include "format/module/module.h"

namespace isorun::tools::cli {

/// A module's entry points, state, code and sizes.
std::string to_text(const module::Module& module);
/// `compile_steps` is the work that compiling it took, if that is known.
std::string to_json(const module::Module& module, std::optional<uint64_t> compile_steps = {});

}  // namespace isorun::tools::cli
