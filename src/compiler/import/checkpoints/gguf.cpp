#include "compiler/import/checkpoints/gguf.h"

#include <algorithm>
#include <cmath>

#include "base/scalar.h"
#include "compiler/import/checkpoints/gguf_file.h"
#include "compiler/import/checkpoints/rotary.h"
#include "compiler/import/common/errors.h"

namespace isorun::compiler::import::checkpoints {
namespace {

constexpr std::string_view kArchitectures = "llama qwen2 qwen3 qwen3moe gemma gemma2 gemma3 phi3";

/// Files seldom list the tokens that end a turn of a chat, which are known by their text.
constexpr std::string_view kEndsOfTurns[] = {"<|eot_id|>", "<|eom_id|>",    "<|im_end|>",
                                             "<|end|>",    "<end_of_turn>", "<|endoftext|>"};

void add_tensors(Checkpoint& checkpoint, GgufFile& part) {
  checkpoint.settings_hash = combine(checkpoint.settings_hash, hash_bytes(part.header.span()));
  for (StoredWeight& tensor : part.tensors) {
    const std::string name = tensor.name;
    if (!checkpoint.weights.emplace(name, std::move(tensor)).second) user_error("tensor \"{}\" is stored twice", name);
  }
}

void add_later_parts(Checkpoint& checkpoint, const Settings& first, const Options& options) {
  const int64_t count = first.count("split.count", 0);
  if (count <= 1) return;
  const auto ending = [&](int64_t part) { return format("-{:05}-of-{:05}.gguf", part + 1, count); };
  if (first.count("split.no") != 0 || !options.path.ends_with(ending(0)))
    user_error("the model is split into {} files; give the first, whose name must end with {}", count, ending(0));
  for (int64_t number = 1; number < count; ++number) {
    const std::string path = options.path.substr(0, options.path.size() - ending(0).size()) + ending(number);
    const Bytes file = map_file(path);
    if (options.on_external_file) options.on_external_file(path, file);
    naming_the_file(path, [&] {
      GgufFile part = read_gguf_file(file);
      if (part.metadata.count("split.no") != number) user_error("it is not part {} of the model", number + 1);
      add_tensors(checkpoint, part);
    });
  }
  if (const int64_t listed = first.count("split.tensors.count"); listed != std::ssize(checkpoint.weights))
    user_error("the parts hold {} tensors, and should hold {}; download them again", checkpoint.weights.size(), listed);
}

/// Removes a tensor that holds settings of the rotary embedding, and gives its elements; none if it is missing.
std::vector<double> take_factors(Checkpoint& checkpoint, const std::string& name) {
  const auto entry = checkpoint.weights.extract(name);
  if (entry.empty()) return {};
  const Bytes& bytes = entry.mapped().bytes;
  if (entry.mapped().type != DType::F32) user_error("tensor \"{}\" must be f32", name);
  checkpoint.settings_hash = combine(checkpoint.settings_hash, hash_bytes(bytes.span()));
  std::vector<double> factors;
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(float))
    factors.push_back(std::bit_cast<float>(static_cast<uint32_t>(load_scalar(DType::F32, bytes.data() + offset))));
  return factors;
}

Rotary read_rotary(Checkpoint& checkpoint, const Settings& rope) {
  const DecoderConfig& config = checkpoint.config;
  const double base = rope.real("freq_base", 10000);
  Rotary rotary = plain_rotary(rope.count("dimension_count", config.head_size), config.head_size, base);
  const std::string kind = rope.text("scaling.type", "linear");
  const double factor = rope.real("scaling.factor", rope.real("scale_linear", 0));
  const int64_t original = rope.count("scaling.original_context_length", config.context);
  rotary.magnitude = rope.real("scaling.attn_factor", 1);
  if (!has_word("none linear yarn longrope", kind)) user_error("the rotary scaling \"{}\" is not supported", kind);
  if (kind == "linear" && factor > 0) rotary.frequencies = slowed(rotary.frequencies, {&factor, 1});
  if (kind == "yarn" && factor > 0) {
    stretch_by_pairs(
        rotary, {factor, original, rope.real("scaling.yarn_beta_slow", 1), rope.real("scaling.yarn_beta_fast", 32)},
        base, true);
    rotary.magnitude *= yarn_magnitude(factor);
  }
  if (const std::vector<double> divisors = take_factors(checkpoint, "rope_freqs.weight"); !divisors.empty())
    rotary.frequencies = slowed(rotary.frequencies, divisors);
  if (const std::vector<double> divisors = take_factors(checkpoint, "rope_factors_long.weight"); !divisors.empty())
    stretch_by_tables(rotary, take_factors(checkpoint, "rope_factors_short.weight"), divisors, original);
  return rotary;
}

/// GGUF leaves much of Gemma's design to the reader. Its norms have their offset in their weights.
void read_gemma(DecoderConfig& config, const Settings& model) {
  config.activation = Activation::GeluTanh;
  config.embedding_scale = std::sqrt(static_cast<double>(config.width));
  if (config.architecture == "gemma") return;
  const bool is_second = config.architecture == "gemma2";
  config.attention_cap = is_second ? model.real("attn_logit_softcapping", 50) : 0;
  config.logit_cap = model.real("final_logit_softcapping", is_second ? 30 : 0);
  // The models of 27B, which no setting but their depth tells from the others, scale as if the heads filled the width.
  if (config.windows.size() == (is_second ? 46 : 62))
    config.attention_scale = std::sqrt(static_cast<double>(config.heads) / static_cast<double>(config.width));
  const int64_t window = model.count("attention.sliding_window", is_second ? 4096 : 0);
  const int64_t period = model.size("attention.sliding_window_pattern", is_second ? 2 : 6);
  for (int64_t layer = 0; layer < std::ssize(config.windows); ++layer)
    config.windows[layer] = (layer + 1) % period == 0 ? 0 : window;
  if (!is_second)
    config.window_rotary = plain_rotary(config.head_size, config.head_size, model.real("rope.freq_base_swa", 10000));
}

std::vector<int64_t> read_stop_tokens(const GgufFile& gguf) {
  std::vector<int64_t> tokens;
  for (const std::string_view kind : {"eos", "eot", "eom"}) {
    for (const int64_t token : gguf.metadata.list<int64_t>(format("tokenizer.ggml.{}_token_id", kind)))
      tokens.push_back(token);
  }
  for (const std::string_view text : kEndsOfTurns) {
    const auto found = std::ranges::find(gguf.vocabulary, text);
    if (found != gguf.vocabulary.end()) tokens.push_back(found - gguf.vocabulary.begin());
  }
  return tokens;
}

void read_config(Checkpoint& checkpoint, const GgufFile& gguf) {
  DecoderConfig& config = checkpoint.config;
  const Settings model = gguf.metadata.starting_with(config.architecture + ".");
  const int64_t layers = model.size("block_count");
  if (layers > std::ssize(checkpoint.weights))
    user_error("the file has {} tensors, which are too few for {} layers", checkpoint.weights.size(), layers);
  config.width = model.size("embedding_length");
  config.heads = model.size("attention.head_count");
  config.kv_heads = model.size("attention.head_count_kv", config.heads);
  config.head_size = model.size("attention.key_length", config.width / config.heads);
  config.windows.assign(layers, model.count("attention.sliding_window", 0));
  config.norm_epsilon = model.real("attention.layer_norm_rms_epsilon");
  config.attention_scale = model.real("attention.scale", 0);
  config.context = model.count("context_length", 0);
  config.rotary = config.window_rotary = read_rotary(checkpoint, model.starting_with("rope."));
  // The converter reorders the rows of this architecture's queries and keys.
  config.interleaves_pairs = config.architecture == "llama";
  config.chosen_experts = model.count("expert_used_count", 0);
  config.normalizes_shares = model.flag("expert_weights_norm", true);
  config.stop_tokens = read_stop_tokens(gguf);
  if (config.architecture.starts_with("gemma")) read_gemma(config, model);
}

}  // namespace

Checkpoint read_gguf(const Bytes& file, const Options& options) {
  GgufFile gguf = read_gguf_file(file);
  Checkpoint checkpoint{"gguf"};
  add_tensors(checkpoint, gguf);
  add_later_parts(checkpoint, gguf.metadata, options);
  const std::string& architecture = checkpoint.config.architecture = gguf.metadata.text("general.architecture");
  if (!has_word(kArchitectures, architecture)) {
    user_error("the architecture \"{}\" is not supported; these are: {}. Use an ONNX export of any other", architecture,
               join(split_at(kArchitectures, " "), ", "));
  }
  read_config(checkpoint, gguf);
  return checkpoint;
}

}  // namespace isorun::compiler::import::checkpoints
