#include "compiler/ops/attention.h"
#include "compiler/import/aten/layers.h"
#include "compiler/import/aten/pointwise.h"
#include "compiler/import/aten/registry.h"
#include "compiler/ops/activation.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/normalization.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::aten {
namespace {

/// Operands are [batch, heads, length, head size]. Gives the result, and the weights.
Tensors attend(Builder& b, const Tensors& operands, const Tensor& mask, bool is_causal, std::optional<double> scale) {
  Tensor scores = ops::attention_scores(b, operands[0], operands[1], scale.value_or(0));
  if (scale == 0) scores = ops::zeros(b, scores.type, scores.shape);
  if (mask.defined()) {
    common_shape(b, {scores, mask});
    scores = ops::add_score_bias(b, scores, mask);
  }
  if (is_causal) scores = ops::hide_scores(b, scores, [](const Position& p) { return le(p[3], p[2]); });
  Tensor weights = ops::attention_weights(b, scores);
  if (mask.defined()) weights = ops::zero_fully_masked_rows(b, weights, scores);
  return {ops::mix_values(b, weights, operands[2]), weights};
}

/// The other results of a device's own kernel serve the backward pass.
Results scaled_dot_product_attention(Context& c) {
  c.ignore("enable_gqa compute_log_sumexp return_debug_mask");
  if (c.real("dropout_p", 0) != 0) user_error("it has dropout; call eval() on the model first");
  Builder& b = c.b;
  Tensors operands{c.operand("query"), c.operand("key"), c.operand("value")};
  Tensor mask = c.optional_tensor(c.has("attn_bias") ? "attn_bias" : "attn_mask");
  int rank = 0;
  for (const Tensor& x : operands) {
    ops::require_min_rank(x, 2, "each operand");
    rank = std::max(rank, x.rank());
  }
  const int padded = std::max(rank, 4);
  const auto with_ones = [&](const Tensor& x) { return ops::unsqueeze(b, x, ops::axis_range(0, padded - x.rank())); };
  Tensors batches;
  for (Tensor& x : operands) {
    x = with_ones(x);
    batches.push_back({.shape = ops::sublist(x.shape, 0, padded - 3)});
  }
  const Shape batch = common_shape(b, batches);
  const auto in_one_batch = [&](const Tensor& x, const Expr& heads) {
    const Shape inner = ops::inserted(ops::sublist(x.shape, padded - 2), 0, heads);
    return ops::reshape(b, ops::broadcast_to(b, x, ops::joined(batch, inner)), ops::inserted(inner, 0, product(batch)));
  };
  const Expr shared_heads = operands[1].shape[padded - 3];
  for (Tensor& x : operands)
    x = in_one_batch(x, x.shape[padded - 3].as_int() == 1 ? shared_heads : x.shape[padded - 3]);
  if (mask.defined() && padded > 4) mask = in_one_batch(with_ones(mask), operands[0].shape[1]);
  const std::optional<double> scale = c.has("scale") ? std::optional(c.real("scale")) : std::nullopt;
  const Tensor mixed = attend(b, operands, mask, c.flag("is_causal"), scale)[0];
  return ops::reshape(b, mixed, ops::sublist(ops::joined(batch, ops::sublist(mixed.shape, 1)), padded - rank));
}

/// What nn.MultiheadAttention computes in inference: the result, and the weights of each head.
Tensors multi_head_attention(Context& c, Tensors operands, const Expr& heads) {
  Builder& b = c.b;
  const Expr width = c.size("embed_dim");
  const auto thirds = [&](std::string_view name) {
    ops::require_min_rank(c.tensor(name), 1, name);
    return ops::split(b, c.operand(name), 0, Exprs(3, width));
  };
  const Tensors weights = thirds("qkv_weight");
  const Tensors biases = thirds("qkv_bias");
  for (size_t i = 0; i < 3; ++i)
    operands[i] = ops::split_heads(b, linear_layer(b, operands[i], weights[i], biases[i]), heads);
  // The mask marks what is hidden. One of this type has a row of keys for each sample.
  constexpr int64_t kPaddingMask = 1;
  Tensor mask = c.optional_tensor("mask");
  const bool is_padding = c.integer("mask_type", 0) == kPaddingMask;
  if (mask.defined()) mask = ops::unary(b, mask, [](const Expr& e) { return !cast(DType::Bool, e); });
  if (mask.rank() == 2 && is_padding) mask = ops::unsqueeze(b, mask, {1, 2});
  const Tensors attended = attend(b, operands, mask, false, std::nullopt);
  return {linear_layer(b, ops::merge_heads(b, attended[0]), c.operand("proj_weight"), c.operand("proj_bias")),
          attended[1]};
}

Results native_multi_head_attention(Context& c) {
  Tensors results =
      multi_head_attention(c, {c.operand("query"), c.operand("key"), c.operand("value")}, c.size("num_head"));
  if (c.flag("average_attn_weights", true)) results[1] = ops::reduce(c.b, ops::Reducer::Mean, results[1], {1}, false);
  if (!c.flag("need_weights", true)) results.pop_back();
  return results;
}

Results transformer_encoder_layer(Context& c) {
  Builder& b = c.b;
  const auto layer = [&](const Tensor& x, int number) {
    return linear_layer(b, x, c.operand(format("ffn_weight_{}", number)), c.operand(format("ffn_bias_{}", number)));
  };
  const auto residual = [&](const Tensor& x, int number, FunctionRef<Tensor(const Tensor&)> block) {
    const auto normalized = [&](const Tensor& y) {
      return ops::layer_norm(b, y, {-1}, c.tensor(format("norm_weight_{}", number)),
                             c.tensor(format("norm_bias_{}", number)), c.real("eps"))
          .result;
    };
    const bool is_first = c.flag("norm_first");
    const Tensor sum = ops::binary(b, x, block(is_first ? normalized(x) : x), std::plus<Expr>());
    return is_first ? sum : normalized(sum);
  };
  const Tensor attended = residual(
      c.operand("src"), 1, [&](const Tensor& x) { return multi_head_attention(c, {x, x, x}, c.size("num_heads"))[0]; });
  return residual(attended, 2, [&](const Tensor& x) {
    return layer(ops::unary_widened(b, layer(x, 1),
                                    [&](const Expr& e) { return c.flag("use_gelu") ? ops::gelu(e) : ops::relu(e); }),
                 2);
  });
}

}  // namespace

void add_attention_operators(Registry& registry) {
  registry.add(
      "scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_flash_attention "
      "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention",
      scaled_dot_product_attention);
  registry.add("_native_multi_head_attention", native_multi_head_attention);
  registry.add("_transformer_encoder_layer_fwd", transformer_encoder_layer);
}

}  // namespace isorun::compiler::import::aten
