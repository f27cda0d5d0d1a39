#pragma once

#include "compiler/interface/import_options.h"
#include "compiler/ir/tensor/ir.h"

namespace isorun::compiler::import {

/// Whether a text starts as MLIR does, after any comments.
bool is_mlir_text(const Bytes& file);

/// Lowers StableHLO in MLIR's text forms, with an entry point for each public function, `main` first. Throws a
/// UserError that starts with `options.path`, and then the line and column if the fault has a place.
tensor::Program import_stablehlo(const Bytes& model, const Options& options);

}  // namespace isorun::compiler::import
