#pragma once

#include "compiler/import/onnx/model.h"
#include "compiler/interface/import_options.h"

namespace isorun::compiler::import::onnx {

/// Decodes a ModelProto. External data is looked for beside `options.path`. Nodes stay in the file's order.
Model parse_model(const Bytes& file, const Options& options);

}  // namespace isorun::compiler::import::onnx
