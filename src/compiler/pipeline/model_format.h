#pragma once

#include "base/bytes.h"
#include "compiler/interface/import_options.h"
#include "compiler/ir/tensor/ir.h"

namespace isorun::compiler {

/// Calls the importer that suits the contents of `model`. For a file that is often mistaken for a model, the UserError
/// says what it is instead.
tensor::Program import_model(const Bytes& model, const import::Options& options);

/// Whether `import_model` would take it for ONNX.
bool is_onnx(const Bytes& model);

}  // namespace isorun::compiler
