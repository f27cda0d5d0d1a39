#pragma once

#include "compiler/import/onnx/model.h"

namespace isorun::compiler::import::onnx {

/// Sets Node::callee throughout the model, which must not be copied afterwards.
void link_calls(Model& model);

/// Sets Node::destiny in a sorted graph and its subgraphs. A Log that alone reads a ReduceSum becomes a ReduceLogSum,
/// which keeps the small terms of a LogSoftmax that is spelt out.
void find_destinies(Graph& graph);

}  // namespace isorun::compiler::import::onnx
