#pragma once

#include "format/module/module.h"

namespace isorun::compiler::host {

/// The host programs of an executable, an instruction to a line.
std::string to_string(const module::Executable& executable);

}  // namespace isorun::compiler::host
