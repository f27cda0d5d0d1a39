// Layers whose state lasts between runs. With 8-bit weights and float inputs, LiteRT rounds what it multiplies to
// 8 bits too; here the rounded values are multiplied as floats.
#include "compiler/ops/recurrent.h"

#include "compiler/import/litert/lstm.h"
#include "compiler/import/litert/products.h"
#include "compiler/import/litert/quantized.h"
#include "compiler/import/litert/registry.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/matmul.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::litert {
namespace {

enum class Time : uint8_t { OneStep, Forward, Backward };

/// From the node's layout to [time, batch, features], and back.
Tensor time_major(const NodeContext& node, Time time) {
  ops::require_rank(node.input(0), time == Time::OneStep ? 2 : 3, "the input");
  if (time == Time::OneStep) return ops::unsqueeze(node.builder, node.input(0), {0});
  return ops::move_axis(node.builder, node.input(0), node.settings.is_time_major ? 0 : 1, 0);
}

Tensor in_node_layout(const NodeContext& node, Time time, const Tensor& x) {
  if (time == Time::OneStep) return ops::squeeze(node.builder, x, {0});
  return ops::move_axis(node.builder, x, 0, node.settings.is_time_major ? 0 : 1);
}

/// Input `i` as real numbers, of `rank` dimensions.
Tensor weights_at(const NodeContext& node, size_t i, int rank) {
  ops::require_rank(node.input(i), rank, isorun::format("input {}", i));
  if (node.input(i).type == DType::U8) user_error("input {} is u8; convert the model again, to get i8 weights", i);
  const Tensor real = real_input(node, i);
  ops::require_type(real, DType::F32, isorun::format("input {}", i));
  return real;
}

/// `x` as it is multiplied with the weights at input `i`.
Tensor as_operand(const NodeContext& node, size_t i, const Tensor& x) {
  return node.is_quantized(i) ? rounded_rows(node.builder, x, node.settings.asymmetric_inputs) : x;
}

Tensor of_one_direction(Builder& b, const Tensor& x) { return ops::unsqueeze(b, x, {0}); }

/// A layer of one direction, but for its state. `bias` has the part for the input alone.
ops::RecurrentLayer layer_of(const NodeContext& node, Time time, size_t sample_weights, const Tensor& weights,
                             const Tensor& recurrence, const Tensor& bias) {
  Builder& b = node.builder;
  ops::require_type(node.input(0), DType::F32, "the input");
  const ops::Activation activation = [&node](const Expr& x) { return activated(x, node.settings.activation); };
  ops::RecurrentLayer layer{.directions = {{time == Time::Backward, {activation}}},
                            .input = time_major(node, time),
                            .weights = of_one_direction(b, weights),
                            .recurrence = of_one_direction(b, recurrence)};
  if (bias.defined()) layer.bias = of_one_direction(b, ops::pad(b, bias, {0}, bias.shape));
  layer.round_factor = [&node, sample_weights](const Tensor& x) { return as_operand(node, sample_weights, x); };
  return layer;
}

/// The weights, recurrence weights, bias and state are the inputs from `first` on.
Tensor rnn(const NodeContext& node, Time time, size_t first) {
  const Tensor recurrence = weights_at(node, first + 1, 2);
  ops::RecurrentLayer layer =
      layer_of(node, time, first, weights_at(node, first, 2), recurrence, weights_at(node, first + 2, 1));
  layer.initial = {state_in_shape(node, first + 3, {1, layer.input.shape[1], recurrence.shape[1]})};
  const Tensors results = ops::simple_rnn(node.builder, layer);
  node.update_state(first + 3, results[1]);
  return in_node_layout(node, time, ops::squeeze(node.builder, results[0], {1}));
}

/// The tensors of the gates, one after the other in the order of ops::lstm. A missing input gate is zero.
Tensor join_gates(const NodeContext& node, int rank, FunctionRef<size_t(Gate)> place, bool has_candidate = true) {
  if (!node.has_input(place(kOutputGate))) return {};
  Tensors parts{{}, weights_at(node, place(kOutputGate), rank), weights_at(node, place(kForgetGate), rank)};
  if (has_candidate) parts.push_back(weights_at(node, place(kCandidate), rank));
  parts[0] = node.has_input(place(kInputGate)) ? weights_at(node, place(kInputGate), rank)
                                               : ops::zeros(node.builder, DType::F32, parts[1].shape);
  for (const Tensor& part : parts) ops::require_shape(node.builder, part, parts[1].shape, "each gate's tensor");
  return ops::concat(node.builder, parts, 0);
}

ops::LstmCell cell_of(const NodeContext& node, const LstmInputs& at) {
  const auto layered = [&](const Tensor& x) { return x.defined() ? of_one_direction(node.builder, x) : x; };
  const auto optional = [&](size_t i, int rank) { return node.has_input(i) ? weights_at(node, i, rank) : Tensor(); };
  ops::LstmCell cell{.peepholes = layered(join_gates(
                         node, 1, [&](Gate gate) { return at.peephole(gate); }, false)),
                     .coupling = node.has_input(at.weights(kInputGate)) ? ops::Coupling::None : ops::Coupling::ToForget,
                     .clip = node.settings.cell_clip,
                     .projection = layered(optional(at.projection(), 2)),
                     .projection_bias = layered(optional(at.projection_bias(), 1)),
                     .projection_clip = node.settings.projection_clip};
  if (at.may_normalize && node.has_input(LstmInputs::norm_scale(kOutputGate))) {
    cell.norm_scales = layered(join_gates(node, 1, [](Gate gate) { return LstmInputs::norm_scale(gate); }));
    cell.norm_biases = layered(join_gates(node, 1, [&](Gate gate) { return at.bias(gate); }));
  }
  return cell;
}

Tensor lstm(const NodeContext& node, Time time, const LstmInputs& at = {}) {
  Builder& b = node.builder;
  if (node.settings.is_basic_cell || node.settings.has_diagonal_recurrence) {
    user_error("basic cells and diagonal recurrence weights are not supported");
  }
  if (node.is_quantized() && at.may_normalize)
    return in_node_layout(node, time, integer_lstm(node, time_major(node, time)));
  const Shape sizes = weights_at(node, at.recurrence(kOutputGate), 2).shape;
  ops::require_rank(node.input(at.weights(kOutputGate)), 2, "the weights");
  const ops::LstmCell cell = cell_of(node, at);
  const Tensor bias = cell.norm_scales.defined() ? Tensor() : join_gates(node, 1, [&](Gate g) { return at.bias(g); });
  ops::RecurrentLayer layer =
      layer_of(node, time, at.weights(kOutputGate), join_gates(node, 2, [&](Gate gate) { return at.weights(gate); }),
               join_gates(node, 2, [&](Gate gate) { return at.recurrence(gate); }), bias);
  std::vector<ops::Activation>& activations = layer.directions[0].activations;
  activations = {[](const Expr& x) { return math::sigmoid(x); }, activations[0], activations[0]};
  const Expr& batch = layer.input.shape[1];
  layer.initial = {state_in_shape(node, at.hidden_state, {1, batch, sizes[1]}),
                   state_in_shape(node, at.cell_state(), {1, batch, sizes[0]})};
  const Tensors results = ops::lstm(b, layer, cell);
  node.update_state(at.hidden_state, results[1]);
  node.update_state(at.cell_state(), results[2]);
  return in_node_layout(node, time, ops::squeeze(b, results[0], {1}));
}

Outputs both_directions(const NodeContext& node, size_t auxiliary_input, const Tensors& results) {
  if (node.has_input(auxiliary_input) && node.input(auxiliary_input).elements().as_int() != 0) {
    user_error("an auxiliary input is not supported");
  }
  return node.settings.merges_outputs ? Tensors{ops::concat(node.builder, results, 2)} : results;
}

Outputs bidirectional_rnn(NodeContext& node) {
  return both_directions(node, 9, {rnn(node, Time::Forward, 1), rnn(node, Time::Backward, 5)});
}

Outputs bidirectional_lstm(NodeContext& node) {
  return both_directions(node, 39,
                         {lstm(node, Time::Forward, {1, 35, false}), lstm(node, Time::Backward, {18, 37, false})});
}

/// [batch, filters]: what the filters of an SVDF make of this run's input, in the type of its state.
Tensor responses_of(const NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  for (size_t i = 0; i < 3; ++i) ops::require_rank(node.input(i), 2, isorun::format("input {}", i));
  if (!node.is_quantized())
    return ops::matmul(b, as_operand(node, 1, x), ops::move_axis(b, weights_at(node, 1, 2), 0, 1));
  const Affine state = node.input_affine(4);
  const Tensor centered = ops::centered(b, x, quantization_of(b, node.input_info(0)).zero_point);
  const Multiplier factor(node.input_affine().scale * node.input_affine(1).scale / state.scale);
  return ops::unary(b, ops::matmul_sums(b, centered, ops::move_axis(b, node.input(1), 0, 1)),
                    [&](const Expr& sum) { return stored_of(factor(sum), state); });
}

/// Each filter keeps its last few responses and weighs them over time; `rank` filters add up to one output.
Outputs svdf(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor responses = responses_of(node);
  const Tensor over_time = node.is_quantized() ? node.input(2) : weights_at(node, 2, 2);
  const Expr filters = ops::require_equal(b, responses.shape[1], over_time.shape[0], "the numbers of filters");
  const Expr& length = over_time.shape[1];
  const int rank = node.settings.count;
  if (rank < 1) user_error("a rank of {} is out of range", rank);
  b.check(eq(floor_mod(filters, rank), 0), "{} filters do not divide by the rank {}", {filters, rank});

  const Tensor before = state_in_shape(node, 4, {responses.shape[0], filters, length});
  ops::require_type(before, responses.type, "the state");
  const Tensor memory = b.map(before.shape, [&](const Position& p) {
    const Expr is_old = lt(p[2] + 1, length);
    return select(is_old, before.at({p[0], p[1], p[2] + 1}, is_old), responses.at({p[0], p[1]}));
  });
  node.update_state(4, memory);
  const auto factors = [&](const Position& p, const Position& k) {
    const Expr filter = p[1] * rank + k[0];
    return Exprs{memory.at({p[0], filter, k[1]}), over_time.at({filter, k[1]})};
  };
  const Shape shape{memory.shape[0], floor_div(filters, rank)};
  const Tensor sums = b.contract(ops::sum_type(memory.type), shape, {rank, length}, factors);
  return ops::unary(b, ops::add_bias(b, sums, node.optional_input(3)), [&](const Expr& sum) {
    if (!node.is_quantized()) return activated(sum, node.settings.activation);
    // LiteRT leaves the activation to the output's range.
    const Affine out = node.output_affine();
    return stored_of(Multiplier(node.input_affine(4).scale * node.input_affine(2).scale / out.scale)(sum), out);
  });
}

}  // namespace

void add_recurrent_operators(Registry& registry) {
  using enum Treatment;
  registry.add("RNN", Quantized, [](NodeContext& node) -> Outputs { return rnn(node, Time::OneStep, 1); });
  registry.add("UNIDIRECTIONAL_SEQUENCE_RNN", Quantized,
               [](NodeContext& node) -> Outputs { return rnn(node, Time::Forward, 1); });
  registry.add("BIDIRECTIONAL_SEQUENCE_RNN", Quantized, bidirectional_rnn);
  registry.add("LSTM", Quantized, [](NodeContext& node) -> Outputs { return lstm(node, Time::OneStep); });
  registry.add("UNIDIRECTIONAL_SEQUENCE_LSTM", Quantized,
               [](NodeContext& node) -> Outputs { return lstm(node, Time::Forward); });
  registry.add("BIDIRECTIONAL_SEQUENCE_LSTM", Quantized, bidirectional_lstm);
  registry.add("SVDF", Quantized, svdf);
}

}  // namespace isorun::compiler::import::litert
