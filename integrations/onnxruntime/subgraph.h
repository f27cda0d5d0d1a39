#pragma once

#include "ort.h"

namespace isorun::ort {

/// Nodes that run as one model, and the values that pass between them and the rest of their graph.
struct Subgraph {
  /// In the order that they can run in.
  std::vector<Ort::ConstNode> nodes;
  /// Without the constants.
  std::vector<Ort::ConstValueInfo> inputs;
  std::vector<Ort::ConstValueInfo> outputs;
};

inline bool is_present(Ort::ConstValueInfo value) { return static_cast<const OrtValueInfo*>(value) != nullptr; }

/// Without the optional ones that are left out.
inline std::vector<Ort::ConstValueInfo> present(std::vector<Ort::ConstValueInfo> values) {
  std::erase_if(values, [](Ort::ConstValueInfo value) { return !is_present(value); });
  return values;
}

/// Its inputs, and the values that the graphs in its attributes read.
inline std::vector<Ort::ConstValueInfo> reads_of(Ort::ConstNode node) {
  std::vector<Ort::ConstValueInfo> values = node.GetInputs();
  for (const Ort::ConstValueInfo value : node.GetImplicitInputs()) values.push_back(value);
  return present(std::move(values));
}

/// What isorun calls a node: its name, or else that of its first output.
inline std::string name_of(Ort::ConstNode node) {
  std::string name = node.GetName();
  if (!name.empty()) return name;
  const std::vector<Ort::ConstValueInfo> outputs = present(node.GetOutputs());
  return outputs.empty() ? node.GetOperatorType() : outputs.front().GetName();
}

}  // namespace isorun::ort
