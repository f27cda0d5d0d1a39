#include "compiler/import/checkpoints/hugging_face_config.h"

#include <algorithm>
#include <cmath>

#include "compiler/import/checkpoints/rotary.h"
#include "compiler/import/common/errors.h"

namespace isorun::compiler::import::checkpoints {
namespace {

struct Family {
  std::string_view name;
  /// The members of a JSON object. A file may leave out any setting that has its default.
  std::string_view defaults;
};

constexpr Family kFamilies[] = {
    {"llama", R"("max_position_embeddings": 2048)"},
    {"mistral", R"("num_key_value_heads": 8, "sliding_window": 4096)"},
    {"mixtral", R"("num_key_value_heads": 8, "rms_norm_eps": 1e-5, "rope_theta": 1e6, "num_experts_per_tok": 2)"},
    {"qwen2", R"("use_sliding_window": false, "sliding_window": 4096, "max_window_layers": 28)"},
    {"qwen3", R"("use_sliding_window": false, "sliding_window": 4096, "max_window_layers": 28, "head_dim": 128)"},
    {"qwen3_moe", R"("use_sliding_window": false, "sliding_window": 4096, "num_key_value_heads": 4,
                     "num_experts_per_tok": 8, "norm_topk_prob": false)"},
    {"gemma", R"("head_dim": 256, "num_key_value_heads": 16)"},
    {"gemma2", R"("head_dim": 256, "num_key_value_heads": 4, "query_pre_attn_scalar": 256, "sliding_window": 4096,
                  "sliding_window_pattern": 2, "attn_logit_softcapping": 50, "final_logit_softcapping": 30)"},
    {"gemma3_text", R"("head_dim": 256, "num_attention_heads": 8, "num_key_value_heads": 4, "hidden_size": 2304,
                       "num_hidden_layers": 26, "query_pre_attn_scalar": 256, "sliding_window": 4096,
                       "sliding_window_pattern": 6, "rope_theta": 1e6, "rope_local_base_freq": 1e4,
                       "max_position_embeddings": 131072)"},
    {"phi3", R"("rms_norm_eps": 1e-5, "original_max_position_embeddings": 4096)"}};

bool is_gemma(std::string_view family) { return family.starts_with("gemma"); }

Activation activation_of(const Settings& model, std::string_view family) {
  // Gemma's first files say "gelu" for what was trained with its approximation.
  const std::string name =
      is_gemma(family) ? model.text("hidden_activation", "gelu_pytorch_tanh") : model.text("hidden_act", "silu");
  if (has_word("silu swish", name)) return Activation::Silu;
  if (has_word("gelu_pytorch_tanh gelu_new gelu_fast", name)) return Activation::GeluTanh;
  if (name != "gelu") user_error("the activation \"{}\" is not supported; use an ONNX export of the model", name);
  return Activation::Gelu;
}

std::vector<int64_t> windows_of(const Settings& model, int64_t layers) {
  const int64_t window = model.flag("use_sliding_window", true) ? model.count("sliding_window", 0) : 0;
  const std::vector<std::string> kinds = model.list<std::string>("layer_types");
  if (!kinds.empty() && std::ssize(kinds) != layers)
    user_error("the setting \"layer_types\" has {} entries for {} layers", kinds.size(), layers);
  const std::string family = model.text("model_type");
  const auto slides = [&](int64_t layer) {
    if (has_word("llama gemma", family)) return false;
    if (has_word("mixtral qwen3_moe phi3", family)) return true;
    if (!kinds.empty()) {
      if (!has_word("full_attention sliding_attention", kinds[layer]))
        user_error("layers of the type \"{}\" are not supported; use an ONNX export of the model", kinds[layer]);
      return kinds[layer] == "sliding_attention";
    }
    if (is_gemma(family)) return (layer + 1) % model.size("sliding_window_pattern") != 0;
    return layer >= model.count("max_window_layers", 0);
  };
  std::vector<int64_t> windows;
  for (int64_t layer = 0; layer < layers; ++layer) windows.push_back(slides(layer) ? window : 0);
  return windows;
}

void apply_yarn(Rotary& rotary, const Settings& rope, Stretch stretch, double base) {
  stretch.few_turns = rope.real("beta_slow", 1);
  stretch.many_turns = rope.real("beta_fast", 32);
  stretch_by_pairs(rotary, stretch, base, rope.flag("truncate", true));
  const double own = rope.real("mscale", 0);
  const double common = rope.real("mscale_all_dim", 0);
  const double usual = own > 0 && common > 0
                           ? yarn_magnitude(stretch.factor, own) / yarn_magnitude(stretch.factor, common)
                           : yarn_magnitude(stretch.factor);
  rotary.magnitude = rope.real("attention_factor", usual);
}

void apply_long_rope(Rotary& rotary, const Settings& rope, const Stretch& stretch) {
  stretch_by_tables(rotary, rope.list<double>("short_factor"), rope.list<double>("long_factor"),
                    stretch.original_context);
  const double growth = std::log(stretch.factor) / std::log(static_cast<double>(stretch.original_context));
  rotary.magnitude = rope.real("attention_factor", stretch.factor <= 1 ? 1 : std::sqrt(1 + growth));
}

/// `rope` is the section that holds the scaling, and in newer files the base too.
Rotary read_rotary(DecoderConfig& config, const Settings& model, const Settings& rope, double usual_base) {
  const double base = rope.real("rope_theta", usual_base);
  const double share = std::min(rope.real("partial_rotary_factor", model.real("partial_rotary_factor", 1)), 2.0);
  Rotary rotary =
      plain_rotary(static_cast<int64_t>(static_cast<double>(config.head_size) * share), config.head_size, base);
  const std::string kind = rope.text("rope_type", rope.text("type", "default"));
  // Dynamic scaling changes nothing within the trained context, and beyond it would have to turn the cached keys again.
  if (kind == "dynamic") config.limits_context = true;
  if (kind == "default" || kind == "dynamic") return rotary;

  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  const int64_t original =
      model.has(kOriginal) ? model.size(kOriginal) : rope.size(kOriginal, std::max<int64_t>(config.context, 1));
  Stretch stretch{rope.real("factor", static_cast<double>(config.context) / static_cast<double>(original)), original};
  if (rope.has("long_factor")) {
    apply_long_rope(rotary, rope, stretch);
  } else if (kind == "linear") {
    rotary.frequencies = slowed(rotary.frequencies, {&stretch.factor, 1});
  } else if (kind == "yarn") {
    apply_yarn(rotary, rope, stretch, base);
  } else if (kind == "llama3") {
    stretch.few_turns = rope.real("low_freq_factor");
    stretch.many_turns = rope.real("high_freq_factor");
    stretch_by_turns(rotary, stretch);
  } else {
    user_error("the rotary scaling \"{}\" is not supported; use an ONNX export of the model", kind);
  }
  return rotary;
}

void read_rotaries(DecoderConfig& config, const Settings& model) {
  const Settings rope = model.section(model.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  const bool is_by_layer = rope.has("full_attention") || rope.has("sliding_attention");
  const double base = model.real("rope_theta", 10000);
  config.rotary = config.window_rotary =
      read_rotary(config, model, is_by_layer ? rope.section("full_attention") : rope, base);
  if (is_by_layer || model.has("rope_local_base_freq")) {
    config.window_rotary =
        read_rotary(config, model, rope.section("sliding_attention"), model.real("rope_local_base_freq", base));
  }
}

void read_gemma(DecoderConfig& config, const Settings& model) {
  if (model.flag("use_bidirectional_attention", false))
    user_error("the model's attention looks both ways, so it is no decoder; use an ONNX export of it");
  config.norm_offset = 1;
  config.embedding_scale = std::sqrt(static_cast<double>(config.width));
  if (config.architecture == "gemma") return;
  config.attention_scale = 1 / std::sqrt(model.real("query_pre_attn_scalar"));
  config.attention_cap = config.architecture == "gemma2" ? model.real("attn_logit_softcapping", 0) : 0;
  config.logit_cap = model.real("final_logit_softcapping", 0);
}

}  // namespace

Settings text_settings(const Json& config) {
  Settings whole(config);
  if (whole.has("quantization_config"))
    user_error(
        "the checkpoint is quantised in a form that isorun does not read; use a GGUF file, or the unquantised model");
  Settings model = whole;
  if (whole.text("model_type") == "gemma3") {
    model = whole.section("text_config");
    model.set("model_type", "gemma3_text");
    if (config.contains("eos_token_id")) model.set("eos_token_id", config["eos_token_id"]);
  }
  const std::string name = model.text("model_type");
  const Family* family = std::ranges::find(kFamilies, name, &Family::name);
  if (family == std::end(kFamilies)) {
    user_error("the architecture \"{}\" is not supported; these are: {}. Use an ONNX export of any other", name,
               join(kFamilies, ", ", [](const Family& known) { return std::string(known.name); }));
  }
  model.add_defaults(parse_json(format("{{{}}}", family->defaults)));
  model.add_defaults({{"tie_word_embeddings", is_gemma(name)}});
  return model;
}

DecoderConfig decoder_config(const Settings& model, size_t tensors) {
  DecoderConfig config{model.text("model_type")};
  const int64_t layers = model.size("num_hidden_layers");
  if (std::cmp_greater(layers, tensors))
    user_error("the checkpoint has {} tensors, which are too few for {} layers", tensors, layers);
  config.width = model.size("hidden_size");
  config.heads = model.size("num_attention_heads");
  config.kv_heads = model.size("num_key_value_heads", config.heads);
  config.head_size = model.size("head_dim", config.width / config.heads);
  config.windows = windows_of(model, layers);
  config.norm_epsilon = model.real("rms_norm_eps", 1e-6);
  config.activation = activation_of(model, config.architecture);
  config.context = model.count("max_position_embeddings", 0);
  config.chosen_experts = model.count("num_experts_per_tok", 0);
  config.normalizes_shares = model.flag("norm_topk_prob", true);
  config.stop_tokens = model.list<int64_t>("eos_token_id");
  read_rotaries(config, model);
  if (is_gemma(config.architecture)) read_gemma(config, model);
  return config;
}

}  // namespace isorun::compiler::import::checkpoints
