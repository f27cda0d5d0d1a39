#pragma once

#include "format/module/module.h"

namespace isorun::module {

/// Throws a UserError unless every enumerator, register and index in `module` is in range, which the host interpreter
/// relies on. Code images are not looked into.
void verify(const Module& module);

}  // namespace isorun::module
