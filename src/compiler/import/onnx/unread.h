#pragma once

#include "compiler/import/onnx/model.h"

namespace isorun::compiler::import::onnx {

/// Which of a node's inputs and attributes its operator has looked at.
struct Reads {
  explicit Reads(const Node& node) : inputs(node.inputs.size()), attributes(node.attributes.size()) {}

  std::vector<bool> inputs;
  std::vector<bool> attributes;
};

/// Refuses a node with an input or attribute that was never read, unless that is known not to change its result.
void require_all_read(const Node& node, const Reads& reads);

}  // namespace isorun::compiler::import::onnx
