#include "compiler/ops/recurrent.h"

#include "compiler/import/onnx/named_activations.h"
#include "compiler/import/onnx/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/quantization.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::onnx {
namespace {

using ops::like;

/// The parameters of the activations that take one, in their order.
class Parameters {
 public:
  explicit Parameters(std::vector<float> values) : values_(std::move(values)) {}
  double take(std::optional<float> fallback) {
    return fallback && next_ < values_.size() ? values_[next_++] : fallback.value_or(0);
  }

 private:
  std::vector<float> values_;
  size_t next_ = 0;
};

std::vector<ops::Direction> read_directions(const NodeContext& node, const std::vector<std::string_view>& defaults) {
  auto directions = node.choice<std::vector<ops::Direction>>(
      "direction", {{"forward", {{false}}}, {"reverse", {{true}}}, {"bidirectional", {{false}, {true}}}});
  const std::vector<std::string_view> names = node.has("activations") ? node.texts("activations") : defaults;
  if (names.size() < defaults.size()) user_error("it needs {} activations, not {}", defaults.size(), names.size());
  Parameters alphas(node.reals("activation_alpha"));
  Parameters betas(node.reals("activation_beta"));
  const double clip = node.real("clip", 0);
  size_t next = 0;
  for (ops::Direction& direction : directions) {
    for (size_t k = 0; k < defaults.size(); ++k) {
      const ActivationKind& kind = find_activation(names[next++ % names.size()]);
      // An LSTM's third activation takes the cell state, which is not clipped.
      const bool clips = clip > 0 && k < 2;
      direction.activations.emplace_back(
          [=, alpha = alphas.take(kind.alpha), beta = betas.take(kind.beta)](const Expr& x) {
            return kind.apply(clips ? clamp(x, like(x, -clip), like(x, clip)) : x, alpha, beta);
          });
    }
  }
  return directions;
}

ops::RecurrentLayer read_layer(NodeContext& node, const std::vector<std::string_view>& activations, size_t states) {
  const auto time_first = [&](const Tensor& x) {
    if (!x.defined() || !node.flag("layout")) return x;
    ops::require_rank(x, 3, "the input and the states");
    return ops::move_axis(node.builder, x, 0, 1);
  };
  ops::RecurrentLayer layer{read_directions(node, activations),
                            time_first(node.input(0)),
                            node.input(1),
                            node.input(2),
                            node.optional_input(3),
                            node.optional_input(4)};
  for (size_t k = 0; k < states; ++k) layer.initial.push_back(time_first(node.optional_input(5 + k)));
  return layer;
}

Tensors in_layout(NodeContext& node, Tensors results) {
  if (!node.flag("layout")) return results;
  for (Tensor& result : results) result = ops::move_axis(node.builder, result, result.rank() - 2, 0);
  return results;
}

Outputs rnn(NodeContext& node) { return in_layout(node, ops::simple_rnn(node.builder, read_layer(node, {"Tanh"}, 1))); }

Outputs gru(NodeContext& node) {
  const ops::RecurrentLayer layer = read_layer(node, {"Sigmoid", "Tanh"}, 1);
  return in_layout(node, ops::gru(node.builder, layer, node.flag("linear_before_reset")));
}

ops::LstmCell read_cell(const NodeContext& node) {
  return {node.optional_input(7), node.flag("input_forget") ? ops::Coupling::ToInput : ops::Coupling::None};
}

Outputs lstm(NodeContext& node) {
  const ops::RecurrentLayer layer = read_layer(node, {"Sigmoid", "Tanh", "Tanh"}, 2);
  return in_layout(node, ops::lstm(node.builder, layer, read_cell(node)));
}

/// Quantised weights [directions, inputs, columns] as those of an LSTM. Input `scale`, and the zero point after it,
/// have an element for each direction or for each column of each.
Tensor real_weights(const NodeContext& node, const Tensor& weights, size_t scale) {
  Builder& b = node.builder;
  const auto parameter = [&](size_t i) {
    return ops::unsqueeze(b, node.input(i), node.input(i).rank() == 1 ? Exprs{1, 2} : Exprs{1});
  };
  ops::require_rank(weights, 3, "the weights");
  return ops::move_axis(b, ops::dequantize(b, weights, {parameter(scale), parameter(scale + 1)}, DType::F32), 2, 1);
}

Tensor rounded_to_bytes(Builder& b, const Tensor& x) {
  const ops::Quantized quantized = ops::quantize_dynamically(b, x);
  return ops::dequantize(b, quantized.values, quantized.how, x.type);
}

/// The input is quantised as a whole, and each direction's hidden state at each step.
Outputs dynamic_quantize_lstm(NodeContext& node) {
  Builder& b = node.builder;
  ops::RecurrentLayer layer = read_layer(node, {"Sigmoid", "Tanh", "Tanh"}, 2);
  layer.weights = real_weights(node, layer.weights, 8);
  layer.recurrence = real_weights(node, layer.recurrence, 10);
  layer.round_factor = [&](const Tensor& x) {
    if (x.id == layer.input.id) return rounded_to_bytes(b, x);
    Tensors parts = ops::split(b, x, 0, Exprs(layer.directions.size(), 1));
    for (Tensor& part : parts) part = rounded_to_bytes(b, part);
    return ops::concat(b, parts, 0);
  };
  return ops::lstm(b, layer, read_cell(node));
}

}  // namespace

void add_recurrent_operators(Registry& registry) {
  registry.add("RNN", 1, rnn);
  registry.add("GRU", 1, gru);
  registry.add("LSTM", 1, lstm);
  registry.add("com.microsoft", "DynamicQuantizeLSTM", 1, dynamic_quantize_lstm);
}

}  // namespace isorun::compiler::import::onnx
