#include "compiler/ops/recurrent.h"
#include "compiler/import/aten/registry.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/activation.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::aten {
namespace {

/// A kind of cell: for each gate of ops/recurrent.h, its place among PyTorch's.
struct CellKind {
  Ints gates;
  std::vector<ops::Activation> activations;
};

/// The same parameter of each direction, with the gates in the order that the layer takes.
Tensor stacked_gates(Builder& b, const Tensors& directions, const Ints& gates) {
  Tensors reordered;
  for (const Tensor& parameter : directions) {
    ops::require_min_rank(parameter, 1, "each parameter");
    const Tensors parts = ops::split(b, parameter, 0, Exprs(gates.size(), floor_div(parameter.shape[0], gates.size())));
    Tensors ordered;
    for (const int64_t gate : gates) ordered.push_back(parts[gate]);
    reordered.push_back(ops::concat(b, ordered, 0));
  }
  return ops::stack(b, reordered, 0);
}

/// Gives the outputs of the last layer, and the last states of all.
Results recurrent_layers(Context& c, const CellKind& kind) {
  Builder& b = c.b;
  const bool drops = c.real("dropout") != 0;
  if (c.flag("train") && drops) user_error("it has dropout; call eval() on the model first");
  const Tensors parameters = c.tensors("params");
  const Tensors initial = c.tensors("hx");
  const int64_t layers = c.integer("num_layers");
  const int64_t directions = c.flag("bidirectional") ? 2 : 1;
  const bool has_biases = c.flag("has_biases");
  const bool is_lstm = kind.gates.size() == 4;
  const int64_t each =
      layers > 0 && layers <= std::ssize(parameters) ? std::ssize(parameters) / (layers * directions) : 0;
  const bool projects = is_lstm && each % 2 == 1;
  if (each != (has_biases ? 4 : 2) + (projects ? 1 : 0) || initial.size() != (is_lstm ? 2 : 1)) {
    user_error("{} parameters and {} states do not fit {} layers", parameters.size(), initial.size(), layers);
  }
  const auto swapped = [&](const Tensor& x) { return c.flag("batch_first") ? ops::transpose(b, x, {1, 0, 2}) : x; };
  Tensor x = swapped(c.operand("input"));
  std::vector<Tensors> last(initial.size());
  for (int64_t number = 0; number < layers; ++number) {
    const auto parameter = [&](int64_t place, const Ints& gates) {
      Tensors both;
      for (int64_t d = 0; d < directions; ++d)
        both.push_back(convert_tensor(b, parameters[(number * directions + d) * each + place], x.type));
      return stacked_gates(b, both, gates);
    };
    ops::RecurrentLayer layer{.input = x, .weights = parameter(0, kind.gates), .recurrence = parameter(1, kind.gates)};
    for (int64_t d = 0; d < directions; ++d) layer.directions.push_back({d == 1, kind.activations});
    if (has_biases) layer.bias = ops::concat(b, {parameter(2, kind.gates), parameter(3, kind.gates)}, 1);
    for (const Tensor& state : initial) {
      ops::require_rank(state, 3, "each state");
      layer.initial.push_back(ops::split(b, convert_tensor(b, state, x.type), 0, Exprs(layers, directions))[number]);
    }
    const Tensors results = is_lstm
                                ? ops::lstm(b, layer, {.projection = projects ? parameter(each - 1, {0}) : Tensor()})
                            : kind.gates.size() == 3 ? ops::gru(b, layer, true)
                                                     : ops::simple_rnn(b, layer);
    const Tensor steps = ops::move_axis(b, results[0], 1, 2);
    x = ops::reshape(b, steps, {steps.shape[0], steps.shape[1], steps.shape[2] * steps.shape[3]});
    for (size_t k = 0; k < last.size(); ++k) last[k].push_back(results[k + 1]);
  }
  Tensors results{swapped(x)};
  for (const Tensors& states : last) {
    const size_t place = results.size();
    const bool is_misdeclared = c.declared(place).sizes.size() != 3;
    if (is_misdeclared && c.is_used(place)) {
      user_error(
          "its last states were traced with a dimension too many, as PyTorch 2.11 does; export it with a later one");
    }
    results.push_back(is_misdeclared ? Tensor() : ops::concat(b, states, 0));
  }
  return results;
}

}  // namespace

void add_recurrent_operators(Registry& registry) {
  const std::pair<std::string_view, CellKind> kinds[] = {
      {"lstm.input", {{0, 3, 1, 2}, {math::sigmoid, math::tanh, math::tanh}}},
      {"gru.input", {{1, 0, 2}, {math::sigmoid, math::tanh}}},
      {"rnn_tanh.input", {{0}, {math::tanh}}},
      {"rnn_relu.input", {{0}, {ops::relu}}}};
  for (const auto& entry : kinds)
    registry.add(entry.first, [kind = entry.second](Context& c) { return recurrent_layers(c, kind); });
}

}  // namespace isorun::compiler::import::aten
