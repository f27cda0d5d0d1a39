#pragma once

#include "subgraph.h"

namespace isorun::ort {

enum class Weights : uint8_t {
  /// The model lasts only as long as the graph.
  Borrowed,
  /// Those that ONNX Runtime holds in memory are copied, since it frees them after compiling.
  Owned,
};

/// A subgraph of `graph` as an ONNX model. Weights that lie in files of external data stay there.
Model to_model(Ort::ConstGraph graph, const Subgraph& subgraph, Weights weights);

/// Throws if ONNX Runtime cannot tell all the attributes of the node, and of those inside it.
void require_readable(Ort::ConstNode node);

}  // namespace isorun::ort
