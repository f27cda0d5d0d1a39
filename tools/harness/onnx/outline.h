#pragma once

#include <set>

#include "tools/harness/onnx/fields.h"
#include "tools/value_files/value_file.h"

namespace isorun::tools::harness::onnx {

using value_files::Container;

struct Slot {
  protocol::Port port;
  Container container = Container::Tensor;
  /// For each dimension, the model's name for it, or "".
  std::vector<std::string> size_names;
};

/// What can be said of a model without understanding its operators.
struct Outline {
  std::string producer;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  /// Those of subgraphs too.
  std::set<std::string> operators;
  /// The element types of inputs and outputs, and "string", "sequence", "optional" and "map" where they occur.
  std::set<std::string> types;
};

/// Nothing if `file` is no ONNX model, or a damaged one.
std::optional<Outline> read_outline(const Bytes& file);

/// The files that the tensors of an ONNX model lie in, as it names them. None for a file of another format.
std::set<std::string> external_files(const Bytes& file);

/// The graphs in the attributes of a node.
std::vector<Fields> subgraphs(const Fields& node);

}  // namespace isorun::tools::harness::onnx
