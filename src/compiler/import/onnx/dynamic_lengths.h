#pragma once

#include "compiler/import/onnx/registry.h"

namespace isorun::compiler::import::onnx {

using NodeLowering = FunctionRef<Outputs(NodeContext&)>;

/// Calls `lower`. If that needs the length of a list of sizes or axes that is open, the node is lowered for each short
/// length that is valid and gives the declared ranks, and the run chooses among those. See lower_alternatives.
Outputs lower_for_any_length(NodeContext& node, NodeLowering lower);

}  // namespace isorun::compiler::import::onnx
