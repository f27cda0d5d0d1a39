#pragma once

#include "compiler/import/onnx/model.h"
#include "compiler/interface/import_options.h"

namespace isorun::compiler::import::onnx {

/// Throws one UserError that lists every operator of `model` that the registry lacks, with the nodes that use it.
void require_supported_operators(const Model& model, const Options& options);

}  // namespace isorun::compiler::import::onnx
