// Mixtures of experts.

#include "compiler/ops/experts.h"

#include <cmath>

#include "compiler/import/onnx/registry.h"
#include "compiler/ops/activation.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/normalization.h"
#include "compiler/ops/quantization.h"
#include "compiler/ops/reduction.h"
#include "compiler/ops/reshape.h"
#include "compiler/ops/selection.h"

namespace isorun::compiler::import::onnx {
namespace {

Outputs grouped_matmul(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  ops::require_same_type({x, node.input(1), node.optional_input(3)});
  ops::require_rank(x, 2, "the input");
  ops::require_rank(node.input(1), 3, "the weights");
  ops::require_integer(node.input(2), "the groups");
  const Tensor weights = node.flag("transB") ? node.input(1) : ops::transpose(b, node.input(1), {0, 2, 1});
  ops::check_between(b, node.input(2), 0, weights.shape[0] - 1, "group");
  const ops::ExpertWeights experts = ops::dense_experts(weights, node.optional_input(3));
  return ops::convert(b, ops::multiply_by_experts(b, x, experts, node.input(2)), x.type);
}

/// Gives the weights of projection 0 (into the experts), 1 (out of them) or 2 (the second one in), for inputs of the
/// given size.
using Projections = FunctionRef<ops::ExpertWeights(int projection, const Expr& inputs)>;

/// How a gate and the value that it scales lie in the first projection.
enum class GateLayout : uint8_t { Apart, Interleaved, Halves };

/// The gate and the value, which is undefined if the experts have none.
Tensors gate_and_value(const NodeContext& node, const Tensor& first, const Tensor& third, bool is_gated) {
  const int64_t fusion = node.integer("swiglu_fusion", 0);
  if (fusion < 0 || fusion > 2) user_error("swiglu_fusion must be 0, 1 or 2, not {}", fusion);
  if (!is_gated || third.defined()) return {first, third};
  const Expr half = floor_div(first.shape[2], 2);
  ops::require_equal(node.builder, first.shape[2], half * 2, "the size of the first projection and its two halves");
  // Files from before the attribute are interleaved.
  const bool is_interleaved = static_cast<GateLayout>(fusion) != GateLayout::Halves;
  const Expr step = is_interleaved ? 2 : 1;
  return {ops::slice_axis(node.builder, first, 2, {0, half, step}),
          ops::slice_axis(node.builder, first, 2, {is_interleaved ? 1 : half, half, step})};
}

Tensor activate_experts(const NodeContext& node, const Tensor& first, const Tensor& third) {
  using Function = Expr (*)(const Expr&);
  const double alpha = node.real("activation_alpha", 1);
  const double beta = node.real("activation_beta", 0);
  const double limit = node.real("swiglu_limit", INFINITY);
  const bool limits_result = node.flag("swiglu_limit_after_activation");
  const auto function =
      node.choice<Function>("activation_type", {{"relu", ops::relu},
                                                {"gelu", ops::gelu_tanh},
                                                {"silu", [](const Expr& x) { return ops::swish(x); }},
                                                {"identity", [](const Expr& x) { return x; }},
                                                {"relu2", [](const Expr& x) { return ops::relu(x) * ops::relu(x); }},
                                                {"geglu", ops::gelu_tanh},
                                                {"swiglu", nullptr}});
  const Tensors parts = gate_and_value(node, first, third, node.text("activation_type", "").ends_with("glu"));
  if (!parts[1].defined()) return ops::unary(node.builder, parts[0], [&](const Expr& x) { return function(x); });
  return ops::binary(node.builder, parts[0], parts[1], [&](const Expr& gate, const Expr& value) {
    if (function != nullptr) return function(gate) * value;
    const Expr most = ops::like(gate, limit);
    const Expr open = limits_result ? min(ops::swish(gate, alpha), most) : ops::swish(min(gate, most), alpha);
    return open * (clamp(value, -most, most) + ops::like(value, beta));
  });
}

/// `scores`, [tokens, experts], gives the share of each chosen expert in place of the softmax of input 1.
Tensor run_experts(const NodeContext& node, Projections weights, bool has_third, const Tensor& scores,
                   bool always_normalizes) {
  Builder& b = node.builder;
  if (node.flag("use_sparse_mixer")) user_error("use_sparse_mixer is not supported");
  const Tensor& given = node.input(0);
  ops::require_float(given, "the input");
  ops::require_min_rank(given, 2, "the input");
  const Tensor x = ops::flatten(b, given, given.rank() - 1);
  const ops::ExpertWeights first = weights(0, x.shape[1]);
  const Shape routes{x.shape[0], first.shape[0]};
  ops::require_shape(b, node.input(1), routes, "router_probs");
  const Tensor logits = ops::widen(b, ops::reshape(b, node.input(1), routes));
  const ops::Ranking best = ops::top_k(b, logits, 1, node.integer("k", 1), true);
  const bool normalizes = node.flag("normalize_routing_weights");
  const auto chosen = [&](const Tensor& all) {
    return ops::gather_elements(b, ops::widen(b, all), best.places, 1, ops::Bounds::Unchecked);
  };
  Tensor shares;
  if (scores.defined()) {
    ops::require_shape(b, scores, routes, "router_weights");
    shares = chosen(scores);
    if (normalizes) {
      shares = ops::binary(b, shares, ops::reduce(b, ops::Reducer::Sum, shares, {1}, true),
                           [](const Expr& share, const Expr& sum) { return select(eq(sum, 0), sum, share / sum); });
    }
  } else {
    shares = normalizes || always_normalizes ? ops::softmax(b, best.values, {1}) : chosen(ops::softmax(b, logits, {1}));
  }
  const Tensor up = ops::multiply_by_experts(b, x, first, best.places);
  const Tensor third = has_third ? ops::multiply_by_experts(b, x, weights(2, x.shape[1]), best.places) : Tensor();
  const Tensor hidden = activate_experts(node, up, third);
  const Tensor down = ops::multiply_by_experts(b, hidden, weights(1, hidden.shape[2]), best.places);
  ops::require_equal(b, down.shape[2], x.shape[1], "the sizes of the experts' inputs and outputs");
  return ops::reshape(b, ops::convert(b, ops::mix_experts(b, down, shares), given.type), given.shape);
}

/// Old files declare the matrices with their dimensions swapped, and store them as newer ones do.
Tensor in_rows_of(Builder& b, const Tensor& matrices, const Expr& row) {
  ops::require_rank(matrices, 3, "the weights");
  if (ops::proves(b, eq(matrices.shape[2], row))) return matrices;
  return ops::reshape(b, matrices, ops::resolve_shape(b, matrices.shape, {matrices.shape[0], -1, row}, false));
}

Outputs mixture_of_experts(NodeContext& node) {
  const auto weights = [&](int projection, const Expr& inputs) {
    return ops::dense_experts(in_rows_of(node.builder, node.input(2 + 2 * projection), inputs),
                              node.optional_input(3 + 2 * projection));
  };
  return run_experts(node, weights, node.has_input(6), {}, false);
}

ops::ExpertWeights quantized_experts(const NodeContext& node, int projection, const Expr& inputs) {
  Builder& b = node.builder;
  const int64_t bits =
      node.integer(isorun::format("fc{}_expert_weight_bits", projection + 1), node.integer("expert_weight_bits", 4));
  if (bits < 1 || bits > 8) user_error("weights cannot have {} bits", bits);
  const int64_t depth = ops::fixed(inputs, "the size of an expert's input");
  const Tensor& data = node.input(2 + 3 * projection);
  ops::require_rank(data, 3, "the weights");
  // Only its shape shows that an export for CUDA has rearranged the weights.
  b.check(eq(data.shape[2], ceil_div(depth * bits, 8)) & boolean(node.integer("weights_prepacked", -1) != 1),
          "the weights are packed for one kind of GPU, or do not fit the input; export the model for the CPU");
  const Shape shape{data.shape[0], data.shape[1], depth};
  Tensor scales = node.input(3 + 3 * projection);
  Tensor zero_points = node.optional_input(11 + projection);
  const int64_t block = node.integer("block_size", 0);
  const bool has_blocks = scales.rank() == 3 && block > 0;
  if (!has_blocks) {
    scales = ops::reshape(b, scales, ops::resolve_shape(b, scales.shape, {shape[0], shape[1], 1}, false));
    if (zero_points.defined()) {
      // Those of neighbouring rows share bytes.
      ops::require_shape(b, zero_points, {shape[0], ceil_div(shape[1] * bits, 8)}, "the zero points");
      zero_points = b.map(scales.shape, [&, packed = zero_points](const Position& p) {
        return packed.at({p[0], floor_div(p[1] * bits, 8)}) >> cast(packed.type, floor_mod(p[1] * bits, 8));
      });
    }
  }
  const ops::PackedBlocks rows{data, scales, zero_points, bits, has_blocks ? block : depth};
  rows.validate(b, depth);
  return {shape, [=](const Position& p) { return rows.at({p[0], p[1]}, p[2]); },
          node.optional_input(4 + 3 * projection)};
}

Outputs quantized_mixture_of_experts(NodeContext& node) {
  if (const std::string_view kind = node.text("quant_type", "int"); kind != "int") {
    user_error("experts of quant_type \"{}\" are not supported; export them as integers", kind);
  }

  const auto weights = [&](int projection, const Expr& inputs) { return quantized_experts(node, projection, inputs); };
  return run_experts(node, weights, node.has_input(8), node.optional_input(14), true);
}

}  // namespace

void add_experts_operators(Registry& registry) {
  registry.add("GroupedMatMul", 29, grouped_matmul);
  registry.add("com.microsoft", "MoE", 1, mixture_of_experts);
  registry.add("com.microsoft", "QMoE", 1, quantized_mixture_of_experts);
}

}  // namespace isorun::compiler::import::onnx
