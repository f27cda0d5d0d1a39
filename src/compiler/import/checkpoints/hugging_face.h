#pragma once

#include "compiler/import/checkpoints/checkpoint.h"
#include "compiler/interface/import_options.h"

namespace isorun::compiler::import::checkpoints {

bool is_config_json(const Bytes& file);

/// The model that a config.json describes, with the weights of the safetensors files beside it.
Checkpoint read_hugging_face(const Bytes& config, const Options& options);

}  // namespace isorun::compiler::import::checkpoints
