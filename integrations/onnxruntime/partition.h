#pragma once

#include "subgraph.h"

namespace isorun::ort {

struct Partition {
  /// The nodes of each can be fused, and no two wait for each other.
  std::vector<Subgraph> taken;
  /// For the log: the nodes that are left to ONNX Runtime, and why. Empty if none is.
  std::string left;
};

/// Takes the whole graph if isorun can import it, and otherwise as much of it as it can, in as few pieces.
/// An EPContext node of isorun's is a piece of its own. Strings pass only if `is_on_host`.
Partition partition(Ort::ConstGraph graph, bool is_on_host);

}  // namespace isorun::ort
