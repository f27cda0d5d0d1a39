#include "compiler/import/checkpoints/hugging_face.h"

#include <algorithm>
#include <set>

#include "compiler/import/checkpoints/hugging_face_config.h"
#include "compiler/import/common/errors.h"
#include "compiler/import/generation/model_folder.h"
#include "format/io/safetensors.h"

namespace isorun::compiler::import::checkpoints {
namespace {

using Renaming = std::pair<std::string_view, std::string_view>;

/// From the names of `transformers` to those of GGUF. The first that starts a name applies.
constexpr Renaming kModelParts[] = {
    {"embed_tokens.", "token_embd."}, {"norm.", "output_norm."}, {"lm_head.", "output."}};
constexpr Renaming kLayerParts[] = {{"input_layernorm.", "attn_norm."},
                                    {"self_attn.q_proj.", "attn_q."},
                                    {"self_attn.k_proj.", "attn_k."},
                                    {"self_attn.v_proj.", "attn_v."},
                                    {"self_attn.qkv_proj.", "attn_qkv."},
                                    {"self_attn.o_proj.", "attn_output."},
                                    {"self_attn.q_norm.", "attn_q_norm."},
                                    {"self_attn.k_norm.", "attn_k_norm."},
                                    {"pre_feedforward_layernorm.", "ffn_norm."},
                                    {"post_feedforward_layernorm.", "post_ffw_norm."},
                                    {"mlp.gate_proj.", "ffn_gate."},
                                    {"mlp.up_proj.", "ffn_up."},
                                    {"mlp.gate_up_proj.", "ffn_up."},
                                    {"mlp.down_proj.", "ffn_down."},
                                    {"mlp.gate.", "ffn_gate_inp."},
                                    {"block_sparse_moe.gate.", "ffn_gate_inp."},
                                    {"mlp.experts.gate_up_proj", "ffn_gate_up_exps.weight"},
                                    {"mlp.experts.down_proj", "ffn_down_exps.weight"}};
constexpr Renaming kExpertParts[] = {{"gate_proj.", "ffn_gate."}, {"up_proj.", "ffn_up."}, {"down_proj.", "ffn_down."},
                                     {"w1.", "ffn_gate."},        {"w3.", "ffn_up."},      {"w2.", "ffn_down."}};

bool consume(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

/// Takes a number and its dot from the front of `text`.
std::string_view consume_number(std::string_view& text) {
  const std::string_view number = text.substr(0, text.find('.') + 1);
  text.remove_prefix(number.size());
  return number;
}

/// Takes a known part from the front of `text`, and gives its other name; "" if there is none.
std::string_view consume_part(std::string_view& text, std::span<const Renaming> parts) {
  const auto found = std::ranges::find_if(parts, [&](const Renaming& part) { return consume(text, part.first); });
  return found == parts.end() ? "" : found->second;
}

/// Nothing for a tensor that a text model has no use for. One that is unknown is left for the decoder to refuse.
std::optional<std::string> gguf_name(std::string_view name, const DecoderConfig& config) {
  while (consume(name, "model.") || consume(name, "language_model.")) continue;
  if (name.starts_with("vision_tower.") || name.starts_with("multi_modal_projector.") ||
      name.ends_with("rotary_emb.inv_freq"))
    return std::nullopt;
  std::string renamed;
  if (!consume(name, "layers.")) {
    renamed = consume_part(name, kModelParts);
    return renamed += name;
  }
  renamed = format("blk.{}", consume_number(name));
  if (consume(name, "post_attention_layernorm.")) {
    renamed += has_word("gemma2 gemma3_text", config.architecture) ? "post_attention_norm." : "ffn_norm.";
  } else if (const std::string_view part = consume_part(name, kLayerParts); !part.empty()) {
    renamed += part;
  } else if (consume(name, "mlp.experts.") || consume(name, "block_sparse_moe.experts.")) {
    const std::string_view expert = consume_number(name);
    (renamed += consume_part(name, kExpertParts)) += expert;
  }
  return renamed += name;
}

std::set<std::string> shards_of(const Bytes& index) {
  std::set<std::string> names;
  const Json json = parse_object(index);
  if (!json.contains("weight_map")) user_error("it has no \"weight_map\"");
  for (const Json& name : json["weight_map"]) {
    if (!name.is_string() ||
        name.get_ref<const std::string&>().find_first_of(std::string_view("/\0", 2)) != std::string::npos)
      user_error("it lists something other than a file of its own folder");
    names.insert(name.get<std::string>());
  }
  return names;
}

std::set<std::string> weight_files(const ModelFolder& folder) {
  if (folder.has("model.safetensors")) return {"model.safetensors"};
  if (folder.has("model.safetensors.index.json")) return folder.read("model.safetensors.index.json", shards_of);
  if (folder.has("pytorch_model.bin") || folder.has("pytorch_model.bin.index.json"))
    user_error("the weights are a pickle, which isorun never loads; save them as safetensors with `save_pretrained`");
  user_error("there is no model.safetensors or model.safetensors.index.json beside the config.json");
}

std::vector<io::NamedTensor> tensors_of(const Bytes& file) {
  if (text_of(file).starts_with("version https://git-lfs"))
    user_error("it is a Git LFS pointer; fetch the file with `git lfs pull`");
  if (!io::is_safetensors(file)) user_error("it is not a safetensors file; download it again");
  return io::read_safetensors(file);
}

void add_tensor(Checkpoint& checkpoint, const io::NamedTensor& named) {
  const std::optional<std::string> name = gguf_name(named.name, checkpoint.config);
  if (!name) return;
  const HostTensor& tensor = named.tensor;
  if (tensor.type != DType::F32 && !is_half(tensor.type))
    user_error("tensor \"{}\" is {}, and must be f32, f16 or bf16", named.name, to_string(tensor.type));
  if (!checkpoint.weights.emplace(*name, StoredWeight{named.name, tensor.shape, tensor.type, nullptr, tensor.bytes})
           .second)
    user_error("tensor \"{}\" is stored twice", named.name);
}

}  // namespace

bool is_config_json(const Bytes& file) {
  constexpr size_t kLargestConfig = size_t{16} << 20;
  const std::string_view text = text_of(file);
  const size_t first = text.find_first_not_of(" \t\r\n");
  return text.size() <= kLargestConfig && first != std::string_view::npos && text[first] == '{' &&
         text.find('\0') == std::string_view::npos && text.find("\"model_type\"") != std::string_view::npos;
}

Checkpoint read_hugging_face(const Bytes& config, const Options& options) {
  const Settings model = text_settings(parse_object(config));
  const ModelFolder folder(options);
  std::vector<io::NamedTensor> tensors;
  for (const std::string& name : weight_files(folder))
    std::ranges::move(folder.read(name, tensors_of), std::back_inserter(tensors));

  Checkpoint checkpoint{"safetensors", decoder_config(model, tensors.size()), {}, hash_bytes(config.span())};
  for (const io::NamedTensor& tensor : tensors) add_tensor(checkpoint, tensor);
  if (model.flag("tie_word_embeddings", false)) {
    checkpoint.weights.erase("output.weight");
  } else if (!checkpoint.weights.contains("output.weight")) {
    user_error("the checkpoint has no \"lm_head.weight\", so it is incomplete or not that of a language model");
  }
  if (folder.has("generation_config.json")) {
    folder.read("generation_config.json", [&](const Bytes& file) {
      checkpoint.settings_hash = combine(checkpoint.settings_hash, hash_bytes(file.span()));
      std::ranges::copy(Settings(parse_object(file)).list<int64_t>("eos_token_id"),
                        std::back_inserter(checkpoint.config.stop_tokens));
    });
  }
  return checkpoint;
}

}  // namespace isorun::compiler::import::checkpoints
