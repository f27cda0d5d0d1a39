#pragma once

#include "compiler/import/stablehlo/syntax.h"

namespace isorun::compiler::import::stablehlo {

/// Refuses an operation, once it is lowered, that has an attribute which nothing read and which may change its result.
void require_all_read(const Operation& op);

}  // namespace isorun::compiler::import::stablehlo
