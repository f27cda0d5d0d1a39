#pragma once

#include <functional>

#include "ops/dimensions.h"

/// Recurrent layers. The products with the input are hoisted out of the loop, and both directions share one loop.
namespace isorun::ops {

using Activation = std::function<Expr(const Expr&)>;

struct Direction {
  bool is_reversed = false;
  /// One for a plain cell; gates and candidate for a GRU; gates, candidate and output for an LSTM.
  std::vector<Activation> activations;
};

/// Tensors after `recurrence` may be undefined.
struct RecurrentLayer {
  std::vector<Direction> directions;
  /// [time, batch, inputs]
  Tensor input;
  /// [directions, gates * hidden, inputs] and [directions, gates * hidden, hidden]
  Tensor weights;
  Tensor recurrence;
  /// [directions, 2 * gates * hidden]: for the input, then for the recurrence.
  Tensor bias;
  /// [batch]. Outputs past a sample's length are zero.
  Tensor lengths;
  /// [directions, batch, hidden]: the hidden state, then for an LSTM the cell state.
  Tensors initial;
};

// Each gives the hidden states [time, directions, batch, hidden], and then the last states, shaped as `initial`.

Tensors simple_rnn(Builder& b, const RecurrentLayer& layer);
/// The gates are update, reset, candidate. With `reset_after`, the reset gate scales the recurrence's result.
Tensors gru(Builder& b, const RecurrentLayer& layer, bool reset_after);
/// The gates are input, output, forget, candidate. `peepholes`, [directions, 3 * hidden], may be undefined. With
/// `coupled`, the forget gate is 1 minus the input gate.
Tensors lstm(Builder& b, const RecurrentLayer& layer, const Tensor& peepholes, bool coupled);

}  // namespace isorun::ops
