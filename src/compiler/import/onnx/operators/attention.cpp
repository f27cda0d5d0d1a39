// Attention and its companions in the standard's domains. See also fused_attention.cpp.
#include "compiler/ops/attention.h"

#include "compiler/import/onnx/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/movement.h"

namespace isorun::compiler::import::onnx {
namespace {

/// Input `i` with its heads apart. If they are merged, `count` names the attribute that says how many there are.
Tensor heads_of(const NodeContext& node, size_t i, std::string_view count) {
  const Tensor& x = node.input(i);
  return x.rank() == 4 ? x : ops::split_heads(node.builder, x, node.integer(count));
}

/// Scores are never narrower than F32, whatever the model would allow.
Tensor in_softmax_type(const NodeContext& node, const Tensor& scores) {
  const bool wants_double = node.type("softmax_precision", scores.type) == DType::F64;
  return wants_double ? ops::convert(node.builder, scores, DType::F64) : scores;
}

/// A mask that covers only the first keys hides the others.
Tensor apply_mask(Builder& b, const Tensor& scores, const Tensor& mask, bool may_be_short) {
  if (!mask.defined() || mask.rank() == 0 || !may_be_short) return ops::add_score_bias(b, scores, mask);
  const Expr& covered = mask.shape.back();
  const Expr& keys = scores.shape[3];
  if (ops::likely(b, eq(covered, keys))) return ops::add_score_bias(b, scores, mask);
  b.check(le(covered, keys), "the mask covers {} keys, but there are {}", {covered, keys});
  const Tensor whole = b.map(ops::replaced(mask.shape, mask.rank() - 1, keys),
                             [&](const Position& p) { return mask.at(p, lt(p.back(), covered)); });
  return ops::hide_scores(b, ops::add_score_bias(b, scores, whole),
                          [&](const Position& p) { return lt(p[3], covered); });
}

/// The number of keys that come before the first query of `sample`. A cache that is kept outside the node already ends
/// with the queries' own keys, so this is negative if it holds fewer than those.
Expr earlier_keys(const NodeContext& node, const Tensor& scores, const Expr& sample) {
  if (node.has_input(4)) return node.input(4).shape[2];
  if (!node.has_input(6)) return 0;
  const Tensor& lengths = node.input(6);
  return cast(DType::Index, clamp(lengths.at({sample}), 0, cast(lengths.type, scores.shape[3]))) - scores.shape[2];
}

/// Hides the keys more than `behind` places before each query, or more than `ahead` after it. A negative number sets no
/// limit.
Tensor hide_far_keys(const NodeContext& node, const Tensor& scores, int64_t behind, int64_t ahead) {
  if (behind < 0 && ahead < 0) return scores;
  const auto is_within = [&](const Expr& later, const Expr& earlier, int64_t limit) {
    if (limit < 0) return boolean(true);
    // No distance is greater, and a kernel may compare in 32 bits.
    const Expr farthest = scores.shape[2] + scores.shape[3];
    return le(later, limit == 0 ? earlier : earlier + min(farthest, std::min(limit, kMaxExtent)));
  };
  return ops::hide_scores(node.builder, scores, [&](const Position& p) {
    const Expr query = p[2] + earlier_keys(node, scores, p[0]);
    return is_within(query, p[3], behind) & is_within(p[3], query, ahead);
  });
}

Outputs attention(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor queries = heads_of(node, 0, "q_num_heads");
  const Tensor keys = ops::extend_cache(b, node.optional_input(4), heads_of(node, 1, "kv_num_heads"));
  const Tensor values = ops::extend_cache(b, node.optional_input(5), heads_of(node, 2, "kv_num_heads"));

  const Tensor products = ops::attention_scores(b, queries, keys, node.real("scale", 0));
  const Tensor capped = ops::soft_cap(b, products, node.real("softcap", 0));
  Tensor masked = apply_mask(b, capped, node.optional_input(3), node.opset() >= 24);
  if (node.has_input(6)) {
    const Tensor& lengths = node.input(6);
    ops::require_integer(lengths, "nonpad_kv_seqlen");
    ops::require_shape(b, lengths, {queries.shape[0]}, "nonpad_kv_seqlen");
    ops::check_between(b, lengths, 0, keys.shape[2], "nonpad_kv_seqlen");
    masked = ops::hide_scores(b, masked,
                              [&](const Position& p) { return lt(cast(lengths.type, p[3]), lengths.at({p[0]})); });
  }
  const int64_t behind = node.integer("left_window_size", -1);
  masked = hide_far_keys(node, masked, behind, node.flag("is_causal") ? 0 : node.integer("right_window_size", -1));
  Tensor weights = ops::attention_weights(b, in_softmax_type(node, masked));
  if (node.has_input(3) || node.has_input(6) || behind >= 0) weights = ops::zero_fully_masked_rows(b, weights, masked);
  const Tensor mixed = ops::convert(b, ops::mix_values(b, weights, values), queries.type);

  const Tensors stages{products, capped, masked, weights};
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages)) user_error("qk_matmul_output_mode must be 0 to 3, not {}", stage);
  return Tensors{node.input(0).rank() == 4 ? mixed : ops::merge_heads(b, mixed), keys, values,
                 ops::convert(b, stages[stage], queries.type)};
}

/// `scores` after the subgraph `name`, if the node has it.
Tensor modified(const NodeContext& node, std::string_view name, const Tensor& scores) {
  if (!node.has(name)) return scores;
  const Values results = node.lower(node.graph(name), {scores});
  if (results.size() != 1) user_error("{} must have one output, not {}", name, results.size());
  const Tensor& result = as_tensor(results[0], name);
  ops::require_float(result, name);
  ops::require_shape(node.builder, result, scores.shape, name);
  return result;
}

Outputs flex_attention(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor products = ops::attention_scores(b, node.input(0), node.input(1), node.real("scale", 0));
  const Tensor scores = ops::convert(b, products, node.type("softmax_precision", products.type));
  const Tensor weights = ops::attention_weights(b, modified(node, "score_mod", scores));
  return ops::mix_values(b, modified(node, "prob_mod", weights), node.input(2));
}

Outputs rotary_embedding(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor x = heads_of(node, 0, "num_heads");
  const auto table = [&](size_t i) {
    if (!node.has_input(3)) return node.input(i);
    ops::require_rank(node.input(i), 2, "each cache");
    return ops::gather(b, node.input(i), node.input(3), 0, ops::Bounds::FromStart);
  };
  const Tensor cosines = table(1);
  ops::require_rank(cosines, 3, "the cosines at the positions");
  const int64_t width = node.integer("rotary_embedding_dim", 0);
  const Expr pairs = ops::require_equal(b, floor_div(width == 0 ? x.shape[3] : width, 2), cosines.shape[2],
                                        "half the rotated size and the caches' last dimension");
  const Tensor turned =
      ops::rotate_pairs(b, x, ops::slice_axis(b, cosines, 2, {0, pairs}), table(2), node.flag("interleaved"));
  return node.input(0).rank() == 4 ? turned : ops::merge_heads(b, turned);
}

}  // namespace

void add_attention_operators(Registry& registry) {
  registry.add("Attention", 23, attention);
  registry.add("RotaryEmbedding", 23, rotary_embedding);
  registry.add("ai.onnx.preview", "FlexAttention", 1, flex_attention);
}

}  // namespace isorun::compiler::import::onnx
