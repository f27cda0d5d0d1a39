#pragma once

#include "compiler/import/litert/node_context.h"

namespace isorun::compiler::import::litert {

/// The gates of an LSTM, in LiteRT's order.
enum Gate : uint8_t { kInputGate, kForgetGate, kCandidate, kOutputGate };

/// Where the tensors of one direction lie among a node's inputs. An LSTM without an input gate couples it to the forget
/// gate.
struct LstmInputs {
  size_t first = 1;
  /// The cell state comes next.
  size_t hidden_state = 18;
  bool may_normalize = true;

  size_t weights(Gate gate) const { return first + gate; }
  size_t recurrence(Gate gate) const { return first + 4 + gate; }
  /// The candidate has none.
  size_t peephole(Gate gate) const { return first + 8 + std::min<size_t>(gate, 2); }
  size_t bias(Gate gate) const { return first + 11 + gate; }
  size_t projection() const { return first + 15; }
  size_t projection_bias() const { return first + 16; }
  size_t cell_state() const { return hidden_state + 1; }
  static size_t norm_scale(Gate gate) { return 20 + gate; }
};

/// An LSTM over `x`, [time, batch, inputs], with 8-bit inputs and weights and a 16-bit cell. Gives the hidden states
/// [time, batch, outputs], and updates the node's state.
Tensor integer_lstm(const NodeContext& node, const Tensor& x);

/// The state at input `i`, in `shape`.
Tensor state_in_shape(const NodeContext& node, size_t i, const Shape& shape);

}  // namespace isorun::compiler::import::litert
