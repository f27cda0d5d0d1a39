#pragma once

#include "compiler/import/stablehlo/context.h"

namespace isorun::compiler::import::stablehlo {

/// The attribute "value" as a tensor.
///
/// A test that checks itself has no inputs, and would be folded away before it reached a device. So there a constant
/// whose elements differ is read from a variable.
Tensor constant_value(Context& c);

}  // namespace isorun::compiler::import::stablehlo
