#pragma once

#include "compiler/import/onnx/registry.h"

namespace isorun::compiler::import::onnx {

/// As lower_for_any_length. An operator that only moves elements, or asks for their shape, need not know about strings:
/// it is given a number in place of each.
Outputs lower_with_text(const Operator& entry, NodeContext& node);

}  // namespace isorun::compiler::import::onnx
