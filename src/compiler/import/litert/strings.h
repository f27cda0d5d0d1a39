#pragma once

#include "compiler/import/litert/node_context.h"

namespace isorun::compiler::import::litert {

/// Gives what `lower` does. If the node has strings, an operator that moves elements is given numbers in their place,
/// and one that cannot take them is refused.
Outputs lower_with_strings(NodeContext& node, FunctionRef<Outputs()> lower);

}  // namespace isorun::compiler::import::litert
