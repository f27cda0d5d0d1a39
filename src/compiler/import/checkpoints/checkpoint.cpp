#include "compiler/import/checkpoints/checkpoint.h"

namespace isorun::compiler::import::checkpoints {
namespace {

using Weights = std::map<std::string, StoredWeight>;

struct Part {
  std::string name;
  int64_t rows = 0;
};

void split_rows(Weights& weights, const std::string& name, const std::vector<Part>& parts) {
  const StoredWeight whole = std::move(weights.extract(name).mapped());
  int64_t rows = 0;
  for (const Part& part : parts) rows += part.rows;
  if (rows == 0 || whole.shape.empty() || whole.shape[0] != rows) {
    user_error("tensor \"{}\" has the shape [{}], and the model's settings need {} rows", whole.name,
               join(whole.shape, ","), rows);
  }
  const size_t row_bytes = whole.bytes.size() / rows;
  int64_t first = 0;
  for (const Part& part : parts) {
    StoredWeight piece = whole;
    piece.name = format("{}[{}:{}]", whole.name, first, first + part.rows);
    piece.shape[0] = part.rows;
    piece.bytes = whole.bytes.slice(first * row_bytes, part.rows * row_bytes);
    if (!weights.emplace(part.name, std::move(piece)).second)
      user_error("the rows of tensor \"{}\" are also stored apart", whole.name);
    first += part.rows;
  }
}

}  // namespace

void split_joined_weights(Checkpoint& checkpoint) {
  const DecoderConfig& config = checkpoint.config;
  Weights& weights = checkpoint.weights;
  for (size_t layer = 0; layer < config.windows.size(); ++layer) {
    for (const std::string_view ending : {".weight", ".bias"}) {
      const auto name = [&](std::string_view part) { return layer_name(layer, part) += ending; };
      if (weights.contains(name("attn_qkv"))) {
        const int64_t shared = config.kv_heads * config.head_size;
        split_rows(
            weights, name("attn_qkv"),
            {{name("attn_q"), config.heads * config.head_size}, {name("attn_k"), shared}, {name("attn_v"), shared}});
      }
      const auto up = weights.find(name("ffn_up"));
      if (up != weights.end() && !up->second.shape.empty() && !weights.contains(name("ffn_gate"))) {
        const int64_t half = up->second.shape[0] / 2;
        split_rows(weights, name("ffn_up"), {{name("ffn_gate"), half}, {name("ffn_up"), half}});
      }
    }
  }
}

}  // namespace isorun::compiler::import::checkpoints
