#pragma once

#include <functional>

#include "compiler/ops/dimensions.h"

/// Recurrent layers. The products with the input are hoisted out of the loop, and both directions share one loop.
namespace isorun::compiler::ops {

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
  /// If set, the input and the state pass through this before they are multiplied with weights.
  std::function<Tensor(const Tensor&)> round_factor;
};

/// Which of an LSTM's input and forget gates is computed; the other is then 1 minus that.
enum class Coupling : uint8_t { None, ToInput, ToForget };

/// The variations of an LSTM. Each tensor may be undefined, and a clip that is not positive does nothing.
struct LstmCell {
  /// [directions, 3 * hidden]
  Tensor peepholes;
  Coupling coupling = Coupling::None;
  /// The greatest magnitude of the cell state.
  double clip = 0;
  /// [directions, 4 * hidden]: each gate's sum is normalised over its units, and then scaled and shifted by these.
  Tensor norm_scales;
  Tensor norm_biases;
  /// [directions, outputs, hidden] and [directions, outputs]. With a projection, the hidden state and the last
  /// dimension of the recurrence weights have the size `outputs`.
  Tensor projection;
  Tensor projection_bias;
  double projection_clip = 0;
};

// Each gives the hidden states [time, directions, batch, hidden], and then the last states, shaped as `initial`.

Tensors simple_rnn(Builder& b, const RecurrentLayer& layer);
/// The gates are update, reset, candidate. With `reset_after`, the reset gate scales the recurrence's result.
Tensors gru(Builder& b, const RecurrentLayer& layer, bool reset_after);
/// The gates are input, output, forget, candidate.
Tensors lstm(Builder& b, const RecurrentLayer& layer, const LstmCell& cell);

}  // namespace isorun::compiler::ops
