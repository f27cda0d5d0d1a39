#pragma once

#include "import/onnx/model.h"

namespace isorun::import::onnx {

/// Decodes a ModelProto. `path` is where external data is looked for. Nodes stay in the file's order.
Model parse_model(const Bytes& file, const std::string& path);

}  // namespace isorun::import::onnx
