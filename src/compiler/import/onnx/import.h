#pragma once

#include "compiler/interface/import_options.h"
#include "compiler/ir/tensor/ir.h"

namespace isorun::compiler::import {

/// Lowers an ONNX model to specializations of the entry point "main". Throws a UserError that starts with
/// `options.path`.
///
/// The first specialization assumes what is likely of the input sizes. If that narrows them, a general specialization
/// follows; and if inputs have initializers, which those specializations fold, a last one lets the user replace them.
tensor::Program import_onnx(const Bytes& model, const Options& options);

}  // namespace isorun::compiler::import
