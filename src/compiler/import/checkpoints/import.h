#pragma once

#include "compiler/import/common/parameters.h"

namespace isorun::compiler::import {

/// Whether `model` is a GGUF file, or the config.json of a Hugging Face checkpoint.
bool is_checkpoint(const Bytes& model);

/// The language model in such a file and in those beside it. `options.path` may name the folder of a config.json.
tensor::Program import_checkpoint(const Bytes& model, const Options& options);

/// Nothing unless `import_checkpoint` would give the model parameters.
std::optional<Outline> outline_checkpoint(const Bytes& model, const Options& options);

}  // namespace isorun::compiler::import
