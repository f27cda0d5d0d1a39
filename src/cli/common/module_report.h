#pragma once

#include "module/module.h"

namespace isorun::cli {

/// A module's entry points, state, code and sizes.
std::string to_text(const module::Module& module);
std::string to_json(const module::Module& module);

}  // namespace isorun::cli
