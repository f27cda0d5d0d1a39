// The layers of language models that carry a state of fixed size in place of a cache.

#include "compiler/import/onnx/registry.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/activation.h"
#include "compiler/ops/attention.h"
#include "compiler/ops/convolution.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/normalization.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::onnx {
namespace {

/// Refuses the settings that only speculative decoding uses.
void require_one_state(const NodeContext& node) {
  for (const std::string_view name : {"state_window", "state_update_capacity"}) {
    if (node.flag(name)) user_error("{} is not supported; export the model without it", name);
  }
}

/// Whether a step decays the state, and whether it corrects it.
std::pair<bool, bool> update_rule(const NodeContext& node) {
  return node.choice<std::pair<bool, bool>>(
      "update_rule",
      {{"gated_delta", {true, true}}, {"linear", {false, false}}, {"gated", {true, false}}, {"delta", {false, true}}});
}

Outputs linear_attention(NodeContext& node) {
  Builder& b = node.builder;
  require_one_state(node);
  const int64_t value_heads = node.integer("v_num_heads", 0);
  const int64_t heads = value_heads != 0 ? value_heads : node.integer("kv_num_heads");
  const Tensor queries = ops::split_heads(b, node.input(0), node.integer("q_num_heads"));
  ops::require_rank(node.input(1), 3, "the keys");
  // ONNX Runtime's form does not say how many heads the keys have.
  const Expr key_heads = node.node().domain.empty() ? Expr(node.integer("kv_num_heads"))
                                                    : floor_div(node.input(1).shape[2], max(queries.shape[3], 1));
  ops::LinearAttention layer{.queries = queries,
                             .keys = ops::split_heads(b, node.input(1), key_heads),
                             .values = ops::split_heads(b, node.input(2), heads),
                             .state = node.optional_input(3),
                             .scale = node.real("scale", 0),
                             .keeps_every_state = node.wants_output(2)};
  const auto [decays, corrects] = update_rule(node);
  if (decays) layer.decay = ops::split_heads(b, node.input(4), heads);
  if (corrects) layer.rate = ops::transpose(b, ops::split_heads(b, node.input(5), 1), {0, 3, 2, 1});
  Tensors results = ops::linear_attention(b, layer);
  results[0] = ops::merge_heads(b, results[0]);
  return results;
}

Outputs linear_attention_gate(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  ops::require_float(x, "the input");
  const Tensor decay = ops::elementwise(b, {x, node.input(1), node.input(2)}, [&](const Exprs& e) {
    const Expr wide = ops::widen(e[0]);
    return cast(x.type, cast(wide.type(), e[2]) * ops::softplus(wide + cast(wide.type(), e[1])));
  });
  if (!node.has_input(3)) return decay;
  ops::require_float(node.input(3), "the rate");
  return Tensors{decay, ops::unary_widened(b, node.input(3), [](const Expr& e) { return math::sigmoid(e); })};
}

/// GatedDeltaNet, whose tokens lie along two dimensions, or along one in which all samples have one length.
class DeltaNet {
 public:
  explicit DeltaNet(const NodeContext& node) : node_(node), b_(node.builder), state_(node.optional_input(6)) {
    const Tensor& x = node.input(0);
    token_rank_ = x.rank() - (node.has_input(1) ? 2 : 1);
    if (token_rank_ != 1 && token_rank_ != 2) user_error("the queries cannot be {}", describe(x));
    if (token_rank_ == 1 || !node.has_input(1)) state_ = node.input(6);
    if (state_.defined()) ops::require_rank(state_, 4, "the state");
    batch_ = token_rank_ == 2 ? x.shape[0] : state_.shape[0];
    length_ = token_rank_ == 2 ? x.shape[1] : floor_div(x.shape[0], max(batch_, 1));
  }

  Tensors lower() const {
    const DType type = node_.input(0).type;
    Tensors qkv = operands();
    for (Tensor& part : qkv) part = ops::widen(b_, part);
    if (node_.flag("qk_l2_norm")) qkv = {unit_length(qkv[0]), unit_length(qkv[1]), qkv[2]};
    ops::LinearAttention layer{.queries = qkv[0], .keys = qkv[1], .values = qkv[2], .scale = node_.real("scale", 0)};
    if (state_.defined()) layer.state = ops::transpose(b_, state_, {0, 1, 3, 2});
    const auto [decays, corrects] = update_rule(node_);
    if (decays) layer.decay = decay(qkv[2].shape[1]);
    if (corrects) layer.rate = by_heads(ops::widen(b_, node_.input(5)), qkv[2].shape[1]);
    if (node_.choice<bool>("beta_activation", {{"none", false}, {"sigmoid", true}}) && corrects) {
      layer.rate = ops::unary(b_, layer.rate, [](const Expr& e) { return math::sigmoid(e); });
    }
    const Tensors results = ops::linear_attention(b_, layer);
    const Tensor output = ops::convert(b_, ops::transpose(b_, results[0], {0, 2, 1, 3}), type);
    const Shape shape = ops::joined(ops::sublist(node_.input(0).shape, 0, token_rank_), ops::sublist(output.shape, 2));
    return {ops::reshape(b_, output, shape), ops::transpose(b_, results[1], {0, 1, 3, 2}),
            ops::zeros(b_, DType::F32, {batch_, 0})};
  }

 private:
  /// [batch, length, the rest]
  Tensor by_tokens(const Tensor& x) const {
    ops::require_min_rank(x, token_rank_, "each input");
    const Exprs sizes{batch_, length_, product(ops::sublist(x.shape, token_rank_))};
    return ops::reshape(b_, x, ops::resolve_shape(b_, x.shape, sizes, false));
  }

  Tensor by_heads(const Tensor& x, const Expr& heads) const { return ops::split_heads(b_, by_tokens(x), heads); }

  Tensors operands() const {
    Tensors qkv;
    if (node_.has_input(1)) {
      for (size_t i = 0; i < 3; ++i) {
        ops::require_rank(node_.input(i), token_rank_ + 2, "the queries, keys and values");
        qkv.push_back(by_heads(node_.input(i), node_.input(i).shape[token_rank_]));
      }
      return qkv;
    }
    const Tensor all = by_tokens(node_.input(0));
    const Expr values = state_.shape[1] * state_.shape[2];
    const Expr keys = floor_div(all.shape[2] - values, 2);
    qkv = ops::split(b_, all, 2, {keys, keys, values});
    const Expr key_heads = floor_div(keys, max(state_.shape[3], 1));
    for (int k = 0; k < 3; ++k) qkv[k] = ops::split_heads(b_, qkv[k], k < 2 ? key_heads : state_.shape[1]);
    return qkv;
  }

  Tensor unit_length(const Tensor& x) const {
    constexpr double kEpsilon = 1e-12;
    const ops::Reduction over(b_, x.shape, {3});
    const Tensor sums = over.fold(ScalarOp::Add, [&](const Position& p) { return x.at(p) * x.at(p); });
    return ops::binary(b_, x, sums,
                       [](const Expr& e, const Expr& sum) { return e / sqrt(sum + ops::like(sum, kEpsilon)); });
  }

  Tensor decay(const Expr& heads) const {
    enum class Gate : uint8_t { None, Softplus, Sigmoid };
    const auto gate = node_.choice<Gate>("gate_activation", {{"none", Gate::None},
                                                             {"softplus", Gate::Softplus},
                                                             {"qwen", Gate::Softplus},
                                                             {"sigmoid", Gate::Sigmoid},
                                                             {"kda", Gate::Sigmoid}});
    const double lowest = node_.real("gate_lower_bound", -5);
    Tensor given = by_heads(ops::widen(b_, node_.input(4)), heads);
    if (gate == Gate::None) return given;
    const auto per_head = [&](size_t i) {
      const Tensor x = ops::convert(b_, node_.input(i), given.type);
      return ops::reshape(b_, x, ops::resolve_shape(b_, x.shape, {heads, 1, -1}, false));
    };
    return ops::elementwise(b_, {given, per_head(7), per_head(8)}, [&](const Exprs& e) {
      const Expr sum = e[0] + e[2];
      if (gate == Gate::Softplus) return -math::exp(e[1]) * ops::softplus(sum);
      return ops::like(sum, lowest) * math::sigmoid(math::exp(e[1]) * sum);
    });
  }

  const NodeContext& node_;
  Builder& b_;
  Tensor state_;
  int token_rank_ = 0;
  Expr batch_;
  Expr length_;
};

Outputs gated_delta_net(NodeContext& node) {
  require_one_state(node);
  if (node.has_input(3)) user_error("cu_seqlens is not supported; export the model without paged attention");
  return DeltaNet(node).lower();
}

/// The output and the next state, for [batch, channels, length]. `past` may be undefined.
Tensors convolve_causally(const NodeContext& node, const Tensor& x, const Tensor& past) {
  Builder& b = node.builder;
  const Tensor& weights = node.input(1);
  ops::require_float(x, "the input");
  ops::require_rank(x, 3, "the input");
  ops::require_rank(weights, 3, "the weights");
  const Expr taps = weights.shape[2];
  const int64_t dilation = node.integer("dilation", 1);
  if (dilation < 1 || dilation > INT32_MAX) user_error("a dilation of {} is out of range", dilation);
  b.check(gt(taps, 0), "the kernel is empty");
  ops::require_shape(b, weights, {x.shape[1], 1, taps}, "the weights");
  const Shape history = ops::replaced(x.shape, 2, (taps - 1) * dilation);
  if (past.defined()) ops::require_shape(b, past, history, "the past state");
  const Tensor padded = ops::concat(b, {past.defined() ? past : ops::zeros(b, x.type, history), x}, 2);
  const Tensor sums = b.contract(compute_type(x.type), x.shape, {taps}, [&](const Position& p, const Position& k) {
    return Exprs{padded.at({p[0], p[1], p[2] + k[0] * dilation}), weights.at({p[1], 0, k[0]})};
  });
  Tensor y = ops::add_channel_bias(b, sums, node.optional_input(2), x.type);
  if (node.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}})) {
    y = ops::unary_widened(b, y, [](const Expr& e) { return ops::swish(e); });
  }
  return {y, ops::slice_axis(b, padded, 2, {x.shape[2], history[2]})};
}

Outputs causal_conv_with_state(NodeContext& node) {
  Builder& b = node.builder;
  require_one_state(node);
  if (node.integer("ndim", 1) != 1) user_error("only one spatial dimension is supported");
  if (!node.flag("channels_last")) return convolve_causally(node, node.input(0), node.optional_input(3));
  const auto channels_first = [&](const Tensor& x) {
    if (!x.defined()) return x;
    ops::require_min_rank(x, 3, "the input and the state");
    return ops::transpose(b, ops::reshape(b, x, {x.shape[0], x.shape[1], product(ops::sublist(x.shape, 2))}),
                          {0, 2, 1});
  };
  const Tensor x = channels_first(node.input(0));
  Tensors results = convolve_causally(node, x, channels_first(node.optional_input(3)));
  for (Tensor& result : results) {
    result =
        ops::reshape(b, ops::transpose(b, result, {0, 2, 1}), ops::replaced(node.input(0).shape, 1, result.shape[2]));
  }
  return results;
}

Outputs gated_rms_norm(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  ops::require_min_rank(x, 1, "the input");
  ops::require_rank(node.input(1), 1, "the scale");
  ops::require_shape(b, node.input(2), x.shape, "the gate");
  const Expr size = node.input(1).shape[0];
  const Exprs parts = ops::joined(ops::erased(x.shape, x.rank() - 1), {floor_div(x.shape.back(), max(size, 1)), size});
  const Tensor rows = ops::reshape(b, ops::widen(b, x), ops::resolve_shape(b, x.shape, parts, false));
  const Tensor normal = ops::rms_norm(b, rows, {-1}, ops::widen(b, node.input(1)), node.real("epsilon", 1e-5f)).result;
  const bool is_swish = node.choice<bool>("activation", {{"silu", true}, {"swish", true}, {"sigmoid", false}});
  return ops::elementwise(b, {ops::reshape(b, normal, x.shape), node.input(2)}, [&](const Exprs& e) {
    const Expr gate = cast(e[0].type(), e[1]);
    return cast(x.type, e[0] * (is_swish ? ops::swish(gate) : math::sigmoid(gate)));
  });
}

}  // namespace

void add_linear_attention_operators(Registry& registry) {
  registry.add("LinearAttention", 27, linear_attention);
  registry.add("CausalConvWithState", 27, causal_conv_with_state);
  registry.add("com.microsoft", "LinearAttention", 1, linear_attention);
  registry.add("com.microsoft", "LinearAttentionGate", 1, linear_attention_gate);
  registry.add("com.microsoft", "GatedDeltaNet", 1, gated_delta_net);
  registry.add("com.microsoft", "CausalConvWithState", 1, causal_conv_with_state);
  registry.add("com.microsoft", "GatedRMSNorm", 1, gated_rms_norm);
}

}  // namespace isorun::compiler::import::onnx
