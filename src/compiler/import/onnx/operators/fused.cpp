// The com.microsoft operators that stand for a few standard ones in a row. See also fused_attention.cpp.
#include "compiler/import/onnx/named_activations.h"
#include "compiler/import/onnx/registry.h"
#include "compiler/import/onnx/window_attributes.h"
#include "compiler/ops/activation.h"
#include "compiler/ops/convolution.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/matmul.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/normalization.h"
#include "compiler/ops/pooling.h"
#include "compiler/ops/quantization.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::onnx {
namespace {

/// `x` plus those of `addends` that are defined, which are broadcast to it, in its compute type.
Tensor wide_sum(Builder& b, const Tensor& x, const Tensors& addends) {
  ops::require_float(x, "the input");
  Tensor sum = ops::widen(b, x);
  for (const Tensor& addend : addends) sum = ops::add_bias(b, sum, addend);
  return sum;
}

// Activations.

template <Expr (*kFunction)(const Expr&)>
Outputs biased_activation(NodeContext& node) {
  const Tensor sum = wide_sum(node.builder, node.input(0), {node.optional_input(1)});
  return ops::unary(node.builder, sum, [&](const Expr& x) { return cast(node.input(0).type, kFunction(x)); });
}

Outputs quick_gelu(NodeContext& node) {
  ops::require_float(node.input(0), "the input");
  return ops::unary_widened(node.builder, node.input(0),
                            [&](const Expr& x) { return ops::swish(x, node.real("alpha", 1.702f)); });
}

Outputs bias_split_gelu(NodeContext& node) {
  Builder& b = node.builder;
  ops::require_min_rank(node.input(0), 1, "the input");
  const Tensor sum = wide_sum(b, node.input(0), {node.input(1)});
  const Tensors halves = ops::split(b, sum, sum.rank() - 1, Exprs(2, floor_div(sum.shape.back(), 2)));
  return ops::binary(b, halves[0], halves[1],
                     [&](const Expr& x, const Expr& gate) { return cast(node.input(0).type, x * ops::gelu(gate)); });
}

Outputs gated_add(NodeContext& node) {
  Builder& b = node.builder;
  ops::require_float(node.input(0), "the input");
  const Tensor scaled = ops::binary(b, node.input(1), node.input(2), std::multiplies<Expr>());
  return ops::binary(b, node.input(0), scaled, std::plus<Expr>());
}

Outputs bias_add(NodeContext& node) {
  const Tensor sum = wide_sum(node.builder, node.input(0), {node.input(1), node.input(2)});
  return ops::convert(node.builder, sum, node.input(0).type);
}

// Norms.

double fused_epsilon(const NodeContext& node) { return node.real("epsilon", 1e-12f); }

Outputs simplified_layer_normalization(NodeContext& node) {
  const Tensor& x = node.input(0);
  const ops::Normalized normal =
      ops::rms_norm(node.builder, x, ops::axis_range(node.axis("axis", -1, x.rank()), x.rank()), node.input(1),
                    node.real("epsilon", 1e-5f));
  return Tensors{normal.result,
                 ops::convert(node.builder, normal.inverse_deviation, node.type("stash_type", DType::F32))};
}

template <bool kCenters>
Outputs skip_layer_normalization(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  const Tensor sum = wide_sum(b, x, {node.input(1), node.optional_input(kCenters ? 4 : 3)});
  const ops::Normalized normal =
      kCenters ? ops::layer_norm(b, sum, {-1}, node.input(2), node.optional_input(3), fused_epsilon(node))
               : ops::rms_norm(b, sum, {-1}, node.input(2), fused_epsilon(node));
  const Tensor inverse = ops::convert(b, normal.inverse_deviation, DType::F32);
  const Tensor mean = kCenters ? ops::convert(b, normal.mean, DType::F32) : ops::zeros(b, DType::F32, inverse.shape);
  return Tensors{ops::convert(b, normal.result, x.type), mean, inverse, ops::convert(b, sum, x.type)};
}

/// The number of tokens that each sample's mask keeps, or 0 without a mask.
Tensor mask_lengths(const NodeContext& node, const Shape& tokens) {
  if (!node.has_input(7)) return ops::zeros(node.builder, DType::I32, {tokens[0]});
  const Tensor& mask = node.input(7);
  ops::require_shape(node.builder, mask, tokens, "the mask");
  return node.builder.reduce(ScalarOp::Add, {tokens[0]}, {tokens[1]}, [&](const Position& p, const Position& k) {
    return cast(DType::I32, cast(DType::Bool, mask.at({p[0], k[0]})));
  });
}

/// `real` gives the numbers that rows of the table at an input stand for. `positions` may be undefined.
Tensors embed_and_normalize(const NodeContext& node, FunctionRef<Tensor(size_t, const Tensor&)> real,
                            const Tensor& positions) {
  Builder& b = node.builder;
  const Shape& tokens = node.input(0).shape;
  ops::require_rank(node.input(0), 2, "input_ids");
  const auto look_up = [&](size_t table, const Tensor& ids) {
    ops::require_rank(node.input(table), 2, "each embedding");
    return real(table, ops::gather(b, node.input(table), ids, 0, ops::Bounds::FromStart));
  };
  const Tensor words = look_up(2, node.input(0));
  Tensors others{node.has_input(1) ? look_up(4, node.input(1)) : Tensor()};
  if (positions.defined()) {
    others.push_back(look_up(3, positions));
  } else {
    const Tensor& table = node.input(3);
    ops::require_rank(table, 2, "each embedding");
    b.check(le(tokens[1], table.shape[0]), "there are {} tokens, but only {} positions", {tokens[1], table.shape[0]});
    others.push_back(real(3, ops::slice_axis(b, table, 0, {0, tokens[1]})));
  }
  const Tensor sum = wide_sum(b, words, others);
  const Tensor scale = real(5, node.input(5));
  const Tensor normal = ops::layer_norm(b, sum, {-1}, scale, real(6, node.input(6)), fused_epsilon(node)).result;
  return {ops::convert(b, normal, words.type), mask_lengths(node, tokens), ops::convert(b, sum, words.type)};
}

Outputs embed_layer_normalization(NodeContext& node) {
  return embed_and_normalize(node, [](size_t, const Tensor& rows) { return rows; }, node.optional_input(8));
}

Outputs quantized_embed_layer_normalization(NodeContext& node) {
  const auto real = [&](size_t table, const Tensor& rows) {
    return ops::dequantize(node.builder, rows, {node.input(table + 6), node.input(table + 11)}, DType::F32);
  };
  return embed_and_normalize(node, real, {});
}

int channel_axis(const NodeContext& node) {
  ops::require_min_rank(node.input(0), 2, "the input");
  return node.flag("channels_last", true) ? node.input(0).rank() - 1 : 1;
}

/// `x` has its channels in dimension 1. The result has the layout and the type of input 0.
Tensor normalize_groups(const NodeContext& node, const Tensor& x) {
  Builder& b = node.builder;
  Tensor y = ops::group_norm(b, x, node.integer("groups"), node.input(1), node.input(2), node.real("epsilon", 1e-5f));
  if (node.flag("activation")) y = ops::unary_widened(b, y, [](const Expr& e) { return ops::swish(e); });
  return ops::move_axis(b, ops::convert(b, y, node.input(0).type), 1, channel_axis(node));
}

Outputs group_norm(NodeContext& node) {
  return normalize_groups(node, ops::move_axis(node.builder, node.input(0), channel_axis(node), 1));
}

Outputs skip_group_norm(NodeContext& node) {
  Builder& b = node.builder;
  const int channels = channel_axis(node);
  const Tensor x = ops::move_axis(b, node.input(0), channels, 1);
  Tensor skip = node.input(3);
  skip = skip.rank() == 2 ? ops::unsqueeze(b, skip, ops::axis_range(2, x.rank())) : skip;
  ops::require_rank(skip, x.rank(), "the skip");
  if (node.input(3).rank() != 2) skip = ops::move_axis(b, skip, channels, 1);
  const Tensor skipped = wide_sum(b, x, {skip});
  const Tensor sum = ops::add_channel_bias(b, skipped, node.optional_input(4), skipped.type);
  return Tensors{normalize_groups(node, sum), ops::move_axis(b, ops::convert(b, sum, x.type), 1, channels)};
}

// Contractions.

/// `x` in `type`, after the node's activation if it has one.
Tensor activated(const NodeContext& node, const Tensor& x, const std::vector<float>& given, DType type) {
  const std::string_view name = node.text("activation", "");
  if (name.empty()) return ops::convert(node.builder, x, type);
  const ActivationKind& kind = find_activation(name);
  const double alpha = given.empty() ? kind.alpha.value_or(0) : given[0];
  const double beta = given.size() < 2 ? kind.beta.value_or(0) : given[1];
  return ops::unary(node.builder, x, [&](const Expr& e) { return cast(type, kind.apply(ops::widen(e), alpha, beta)); });
}

Outputs fused_conv(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  ops::require_same_type({x, node.input(1), node.optional_input(2), node.optional_input(3)});
  const Tensor sums = ops::convolve(b, x, node.input(1), read_window(node, x), node.integer("group", 1));
  const Tensor biased = ops::add_channel_bias(b, sums, node.optional_input(2), sums.type);
  return activated(node, wide_sum(b, biased, {node.optional_input(3)}), node.reals("activation_params"), x.type);
}

/// Its weights have their input channels last too.
Outputs channels_last_conv(NodeContext& node) {
  Builder& b = node.builder;
  ops::require_same_type({node.input(0), node.input(1), node.optional_input(2)});
  const auto channels_first = [&](size_t i) {
    ops::require_min_rank(node.input(i), 3, "the input and the weights");
    return ops::move_axis(b, node.input(i), node.input(i).rank() - 1, 1);
  };
  const Tensor x = channels_first(0);
  const Tensor sums = ops::convolve(b, x, channels_first(1), read_window(node, x), node.integer("group", 1));
  return ops::move_axis(b, ops::add_channel_bias(b, sums, node.optional_input(2), x.type), 1, x.rank() - 1);
}

Outputs channels_last_max_pool(NodeContext& node) {
  Builder& b = node.builder;
  ops::require_min_rank(node.input(0), 3, "the input");
  const int last = node.input(0).rank() - 1;
  const Tensor x = ops::move_axis(b, node.input(0), last, 1);
  return ops::move_axis(b, ops::max_pool(b, x, read_window(node, x)), 1, last);
}

/// An operand with its last two dimensions swapped if `transposed`, after its first is moved next to last if `rotated`.
Tensor matrices(const NodeContext& node, size_t i, std::string_view transposed, std::string_view rotated) {
  Tensor x = node.input(i);
  if (x.rank() < 2) return x;
  if (node.flag(rotated)) x = ops::move_axis(node.builder, x, 0, x.rank() - 2);
  return node.flag(transposed) ? ops::move_axis(node.builder, x, x.rank() - 1, x.rank() - 2) : x;
}

Outputs fused_matmul(NodeContext& node) {
  const Tensor x = matrices(node, 0, "transA", "transBatchA");
  const Tensor y = matrices(node, 1, "transB", "transBatchB");
  ops::require_float(x, "each operand");
  ops::require_same_type({x, y});
  return ops::unary(node.builder, ops::matmul_sums(node.builder, x, y),
                    [&](const Expr& sum) { return cast(x.type, sum * ops::like(sum, node.real("alpha", 1))); });
}

Outputs gemm_fast_gelu(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  ops::require_same_type({x, node.input(1)});
  const Tensor sums = wide_sum(b, ops::matmul_sums(b, x, node.input(1)), {node.optional_input(2)});
  return ops::unary(b, sums, [&](const Expr& sum) { return cast(x.type, ops::gelu_tanh(sum)); });
}

Outputs fused_gemm(NodeContext& node) {
  const Tensor x = matrices(node, 0, "transA", "transBatchA");
  const Tensor y = matrices(node, 1, "transB", "transBatchB");
  ops::require_float(x, "each operand");
  const Tensor result =
      ops::gemm(node.builder, x, y, node.optional_input(2), node.real("alpha", 1), node.real("beta", 1));
  std::vector<float> parameters = node.reals("activation_alpha");
  // Selu calls its second parameter gamma.
  for (const std::string_view second : {"activation_beta", "activation_gamma"}) {
    if (node.has(second)) parameters.push_back(static_cast<float>(node.real(second)));
  }
  return activated(node, result, parameters, x.type);
}

}  // namespace

void add_fused_operators(Registry& registry) {
  registry.add("com.microsoft", "Gelu", 1, biased_activation<ops::gelu>);
  registry.add("com.microsoft", "BiasGelu", 1, biased_activation<ops::gelu>);
  registry.add("com.microsoft", "FastGelu", 1, biased_activation<ops::gelu_tanh>);
  registry.add("com.microsoft", "QuickGelu", 1, quick_gelu);
  registry.add("com.microsoft", "BiasSplitGelu", 1, bias_split_gelu);
  registry.add("com.microsoft", "BiasAdd", 1, bias_add);
  registry.add("com.microsoft", "GatedAdd", 1, gated_add);

  // ONNX Runtime puts this one in the default domain.
  registry.add("SimplifiedLayerNormalization", 1, simplified_layer_normalization);
  registry.add("com.microsoft", "SkipLayerNormalization", 1, skip_layer_normalization<true>);
  registry.add("com.microsoft", "SkipSimplifiedLayerNormalization", 1, skip_layer_normalization<false>);
  registry.add("com.microsoft", "EmbedLayerNormalization", 1, embed_layer_normalization);
  registry.add("com.microsoft", "QEmbedLayerNormalization", 1, quantized_embed_layer_normalization);
  registry.add("com.microsoft", "GroupNorm", 1, group_norm);
  registry.add("com.microsoft", "SkipGroupNorm", 1, skip_group_norm);
  registry.add("com.microsoft", "NhwcConv", 1, channels_last_conv);
  registry.add("com.microsoft", "NhwcMaxPool", 1, channels_last_max_pool);
  registry.add("com.microsoft", "GemmFastGelu", 1, gemm_fast_gelu);

  registry.add("com.microsoft", "FusedConv", 1, fused_conv);
  registry.add("com.microsoft", "FusedMatMul", 1, fused_matmul);
  registry.add("com.microsoft", "TransposeMatMul", 1, fused_matmul);
  registry.add("com.microsoft", "FusedGemm", 1, fused_gemm);
}

}  // namespace isorun::compiler::import::onnx
