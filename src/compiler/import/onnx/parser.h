#pragma once

#include "compiler/import/common/options.h"
#include "compiler/import/onnx/model.h"

namespace isorun::compiler::import::onnx {

/// Decodes a ModelProto. External data is looked for beside `options.path`. Nodes stay in the file's order.
Model parse_model(const Bytes& file, const Options& options);

}  // namespace isorun::compiler::import::onnx
