#pragma once

#include "compiler/import/checkpoints/checkpoint.h"
#include "compiler/interface/import_options.h"

namespace isorun::compiler::import::checkpoints {

/// The model in a GGUF file and, if that is the first of a split one, in the others beside it.
Checkpoint read_gguf(const Bytes& file, const Options& options);

}  // namespace isorun::compiler::import::checkpoints
