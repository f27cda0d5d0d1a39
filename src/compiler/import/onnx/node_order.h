#pragma once

#include "compiler/import/onnx/model.h"

namespace isorun::compiler::import::onnx {

/// Puts the nodes of `graph` and of its subgraphs in an order that defines each value before its uses, keeping the
/// file's order where that does. Refuses cycles, and names that are defined twice or never.
void sort_nodes(Graph& graph);

}  // namespace isorun::compiler::import::onnx
