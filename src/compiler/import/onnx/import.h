#pragma once

#include "compiler/import/common/parameters.h"

namespace isorun::compiler::import {

/// Lowers an ONNX model to specializations of the entry point "main". Throws a UserError that starts with
/// `options.path`.
///
/// The first specialization assumes what is likely of the input sizes. If that narrows them, a general specialization
/// follows; and if inputs have initializers, which those specializations fold, a last one lets the user replace them.
/// Where a rank is open, there is such a set for each likely one.
tensor::Program import_onnx(const Bytes& model, const Options& options);

/// Nothing if the model gets no parameters. It does not touch their values.
std::optional<Outline> outline_onnx(const Bytes& model, const Options& options);

}  // namespace isorun::compiler::import
