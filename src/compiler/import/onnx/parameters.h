#pragma once

#include "compiler/import/onnx/model.h"
#include "compiler/interface/import_options.h"
#include "compiler/ir/tensor/ir.h"

namespace isorun::compiler::import::onnx {

/// Makes parameters of the main graph's initializers, as `options` ask. Those that decide shapes, or are too small to
/// be worth it, are listed as built in.
std::vector<tensor::Parameter> take_parameters(Graph& graph, const Options& options);

/// Covers all of a model but the values of its parameters, and where those are stored.
Hash hash_without_parameters(const Model& model, std::span<const tensor::Parameter> parameters);

}  // namespace isorun::compiler::import::onnx
