#pragma once

#include <map>

#include "compiler/ops/block_formats.h"

/// A language model as its files store it: settings and weights, and no graph.
namespace isorun::compiler::import::checkpoints {

/// A rotary position embedding. Pair number i of a head turns by frequencies[i] for each position.
struct Rotary {
  std::vector<float> frequencies;
  /// If there are any, these serve a context of more than `short_context` tokens.
  std::vector<float> long_frequencies;
  int64_t short_context = 0;
  /// Scales the cosines and sines.
  double magnitude = 1;
};

enum class Activation : uint8_t { Silu, Gelu, GeluTanh };

/// What sets one decoder apart from another, other than which weights it has.
struct DecoderConfig {
  /// As the file spells it.
  std::string architecture;
  int64_t width = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  /// For each layer, how many of the latest tokens a query sees, its own included; 0 for all.
  std::vector<int64_t> windows;

  double norm_epsilon = 0;
  /// Added to the weights of each norm.
  double norm_offset = 0;
  Activation activation = Activation::Silu;
  double embedding_scale = 1;
  /// 0 for one over the root of the head size.
  double attention_scale = 0;
  /// As for ops::soft_cap.
  double attention_cap = 0;
  double logit_cap = 0;

  Rotary rotary;
  /// For the layers that have a window.
  Rotary window_rotary;
  /// Whether the two elements of a pair are neighbours, or else half the turned part apart.
  bool interleaves_pairs = false;

  /// How many experts take each token, in the layers that have experts.
  int64_t chosen_experts = 0;
  /// Whether their shares are scaled to sum to 1.
  bool normalizes_shares = true;

  /// What it was trained for; 0 if the file does not say.
  int64_t context = 0;
  /// Whether no longer context is possible.
  bool limits_context = false;
  std::vector<int64_t> stop_tokens;
};

struct StoredWeight {
  /// As the file spells it.
  std::string name;
  /// Of the elements, outermost first.
  std::vector<int64_t> shape;
  /// U8 if there is a `format`.
  DType type = DType::F32;
  const ops::BlockFormat* format = nullptr;
  Bytes bytes;
};

struct Checkpoint {
  /// "gguf" or "safetensors".
  std::string format;
  DecoderConfig config;
  /// By the names that GGUF gives them, such as "blk.0.attn_q.weight".
  std::map<std::string, StoredWeight> weights;
  /// Covers all that `config` was made from.
  Hash settings_hash;
};

/// "blk.3.attn_q"
inline std::string layer_name(size_t layer, std::string_view part) { return format("blk.{}.{}", layer, part); }

/// Gives the queries, keys and values, and the gate and the values that it scales, a weight each where the file joins
/// them.
void split_joined_weights(Checkpoint& checkpoint);

}  // namespace isorun::compiler::import::checkpoints
