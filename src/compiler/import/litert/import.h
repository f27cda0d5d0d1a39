#pragma once

#include "compiler/interface/import_options.h"
#include "compiler/ir/tensor/ir.h"

namespace isorun::compiler::import {

/// Lowers a LiteRT model. Throws a UserError that starts with `options.path`.
///
/// The entry point "main" is the first subgraph, with the names of its tensors. Each signature is another.
tensor::Program import_litert(const Bytes& model, const Options& options);

}  // namespace isorun::compiler::import
