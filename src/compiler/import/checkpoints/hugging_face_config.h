#pragma once

#include "compiler/import/checkpoints/checkpoint.h"
#include "compiler/import/generation/settings.h"

namespace isorun::compiler::import::checkpoints {

/// The settings of the text model in a config.json, with the defaults that `transformers` has for its family. Throws a
/// UserError if that is none that the decoder covers.
Settings text_settings(const Json& config);

/// `tensors` is how many the checkpoint has.
DecoderConfig decoder_config(const Settings& model, size_t tensors);

}  // namespace isorun::compiler::import::checkpoints
