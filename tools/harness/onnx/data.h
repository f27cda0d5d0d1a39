#pragma once

#include "tools/harness/onnx/outline.h"

namespace isorun::tools::harness::onnx {

/// The TensorProto of a value that is a Tensor or Strings.
Fields tensor_proto(const protocol::NamedValue& named);

/// The ValueInfoProto of such a value.
Fields value_info_proto(const protocol::NamedValue& named);

/// The file of `model` with another main graph, whose initializers need not be listed as inputs.
Bytes with_graph(Fields model, const Fields& graph);

inline bool is_dense(const protocol::Value& value) {
  return value.kind == protocol::Value::Kind::Tensor || value.kind == protocol::Value::Kind::Strings;
}

}  // namespace isorun::tools::harness::onnx
