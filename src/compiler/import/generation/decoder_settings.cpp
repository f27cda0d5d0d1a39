#include "compiler/import/generation/decoder_settings.h"

#include <algorithm>
#include <filesystem>

#include "compiler/import/generation/model_folder.h"

namespace isorun::compiler::import {
namespace {

void take_from(DecoderSettings& settings, const Settings& model) {
  std::ranges::copy(model.list<int64_t>("eos_token_id"), std::back_inserter(settings.stop_tokens));
  for (const std::string_view name : {"max_position_embeddings", "context_length", "n_positions"})
    settings.context = model.count(name, settings.context);
  settings.limits_context = settings.limits_context || model.has("n_positions");
  const Settings decoder = model.has("decoder") ? model.section("decoder") : model;
  settings.kv_heads = decoder.count("num_key_value_heads", settings.kv_heads);
  settings.head_size = decoder.count("head_size", decoder.count("head_dim", settings.head_size));
}

}  // namespace

DecoderSettings read_decoder_settings(const Options& options) {
  const ModelFolder folder(options);
  // The Hugging Face Hub keeps graphs in a folder below the settings.
  const bool is_below =
      std::filesystem::path(options.path).parent_path().filename() == "onnx" && !folder.has("config.json");
  DecoderSettings settings;
  for (const std::string_view name : {"config.json", "generation_config.json", "genai_config.json"}) {
    const std::string path = format("{}{}", is_below && !folder.has(name) ? "../" : "", name);
    if (!folder.has(path)) continue;
    folder.read(path, [&](const Bytes& file) {
      settings.hash = combine(settings.hash, hash_bytes(file.span()));
      const Settings whole(parse_object(file));
      take_from(settings, name == "genai_config.json" ? whole.section("model") : whole);
    });
  }
  return settings;
}

}  // namespace isorun::compiler::import
