#pragma once

#include "compiler/import/onnx/model.h"
#include "compiler/ir/tensor/ir.h"

namespace isorun::compiler::import::onnx {

/// Appends the entry point "generate", around the graph of a decoder as optimum and onnxruntime-genai export it. The
/// graph's nodes are sorted. Throws a UserError if it is no such decoder.
void add_decoder_entry(const Model& model, const Options& options, tensor::Program& program);

}  // namespace isorun::compiler::import::onnx
