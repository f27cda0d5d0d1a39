#pragma once

#include "runtime/session/session.h"
#include "tools/protocol/value.h"

/// Between a model's values and the tensors that a module takes for them. docs/models/onnx.md gives the convention.
namespace isorun::tools::worker {

/// The ports of one of the model's values.
struct ValuePorts {
  std::string name;
  bool is_optional = false;
  bool is_sequence = false;
  /// The place of the first port of its content.
  size_t content = 0;
};

std::vector<ValuePorts> group_ports(const std::vector<module::Port>& ports);

std::vector<runtime::Input> to_tensors(const protocol::Values& values, const std::vector<module::Port>& ports);
protocol::Values from_tensors(const std::vector<runtime::Tensor>& tensors, const std::vector<module::Port>& ports);

}  // namespace isorun::tools::worker
