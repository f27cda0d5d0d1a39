#include "compiler/import/litert/lstm.h"

#include <cmath>

#include "compiler/import/litert/quantized.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/matmul.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::litert {
namespace {

constexpr FixedPoint kHalf(16);
constexpr LstmInputs kInputs;
/// Gates' sums are 16-bit numbers with this many bits before the point.
constexpr int kGateWholeBits = 3;

Expr saturated(const Expr& x) { return clamp(x, INT16_MIN, INT16_MAX); }

class IntegerLstm {
 public:
  IntegerLstm(const NodeContext& node, const Tensor& x)
      : node_(node), b_(node.builder), x_(x), state_(node.input_affine(kInputs.hidden_state)) {
    if (node.has_input(kInputs.peephole(kOutputGate)) || node.has_input(LstmInputs::norm_scale(kForgetGate))) {
      user_error("peepholes and layer normalisation are not supported with integer inputs");
    }
    ops::require_type(x, DType::I8, "a quantised input");
    ops::require_type(node.input(kInputs.hidden_state), DType::I8, "the hidden state");
    ops::require_type(node.input(kInputs.cell_state()), DType::I16, "the cell state");
    cell_whole_bits_ = 15 + static_cast<int>(std::lround(std::log2(node.input_affine(kInputs.cell_state()).scale)));
    if (cell_whole_bits_ < 0 || cell_whole_bits_ > 6) user_error("the cell state's scale must be from 2^-15 to 2^-9");
    for (const Gate gate : {kInputGate, kForgetGate, kCandidate, kOutputGate}) {
      if (gate == kInputGate && !node.has_input(kInputs.weights(gate))) continue;
      from_input_[gate] = product(x, node.input_affine(), kInputs.weights(gate), kInputs.bias(gate), kGateScale);
    }
  }

  Tensor lower() const {
    const Tensor& recurrence = node_.input(kInputs.recurrence(kOutputGate));
    ops::require_rank(recurrence, 2, "the recurrence weights");
    const Shape shape{x_.shape[1], recurrence.shape[1]};
    const Tensors start{state_in_shape(node_, kInputs.hidden_state, shape),
                        state_in_shape(node_, kInputs.cell_state(), {shape[0], recurrence.shape[0]}),
                        ops::zeros(b_, DType::I8, ops::inserted(shape, 0, x_.shape[0]))};
    const Tensors end = ops::repeat(b_, x_.shape[0], start, [&](const Expr& time, const Tensors& now) {
      const Tensor cell = next_cell(time, now[0], now[1]);
      const Tensor hidden = next_hidden(gate_of(kOutputGate, time, now[0]), cell);
      return Tensors{hidden, cell, ops::put(b_, now[2], 0, time, hidden)};
    });
    node_.update_state(kInputs.hidden_state, end[0]);
    node_.update_state(kInputs.cell_state(), end[1]);
    return end[2];
  }

 private:
  static constexpr float kGateScale = 1.0F / (1 << (15 - kGateWholeBits));

  /// `x` times the weights at input `weights`, plus any bias, in I32 steps of `scale`.
  Tensor product(const Tensor& x, const Affine& how, size_t weights, std::optional<size_t> bias, float scale) const {
    ops::require_rank(node_.input(weights), 2, "each matrix of weights");
    const Tensor centered = ops::centered(b_, x, ops::fill(b_, {}, int_constant(x.type, how.zero_point)));
    const Tensor sums = ops::matmul_sums(b_, centered, ops::move_axis(b_, node_.input(weights), 0, 1));
    const Multiplier factor(node_.input_affine(weights).scale * how.scale / scale);
    return ops::unary(b_, ops::add_bias(b_, sums, bias ? node_.optional_input(*bias) : Tensor()), factor);
  }

  /// As 16-bit fractions, held in I32.
  Tensor gate_of(Gate gate, const Expr& time, const Tensor& hidden) const {
    const Tensor from_state = product(hidden, state_, kInputs.recurrence(gate), std::nullopt, kGateScale);
    return ops::binary(b_, ops::take(b_, from_input_[gate], 0, time), from_state, [&](const Expr& x, const Expr& y) {
      const Expr sum = saturated(saturated(x) + y);
      return gate == kCandidate ? kHalf.tanh(sum, kGateWholeBits) : kHalf.logistic(sum, kGateWholeBits);
    });
  }

  Tensor next_cell(const Expr& time, const Tensor& hidden, const Tensor& cell) const {
    const Tensor forget = gate_of(kForgetGate, time, hidden);
    const Tensor input = from_input_[kInputGate].defined()
                             ? gate_of(kInputGate, time, hidden)
                             : ops::unary(b_, forget, [](const Expr& e) { return INT16_MAX - e; });
    const Expr clip = clip_in(DType::I16, node_.settings.cell_clip, node_.input_affine(kInputs.cell_state()).scale);
    return ops::elementwise(b_, {cell, forget, input, gate_of(kCandidate, time, hidden)}, [&](const Exprs& e) {
      const Expr kept = rounding_shift(cast(DType::I32, e[0]) * e[1], i32(15));
      const Expr sum = saturated(kept + rounding_shift(e[2] * e[3], i32(15 + cell_whole_bits_)));
      return clipped(cast(DType::I16, sum), clip);
    });
  }

  Tensor next_hidden(const Tensor& gate, const Tensor& cell) const {
    constexpr size_t kHiddenIntermediate = 4;
    Affine how = affine_of(node_.intermediate_info(kHiddenIntermediate));
    how.type = DType::I8;
    const Multiplier factor(static_cast<float>(std::ldexp(1.0, -30) / how.scale));
    const Tensor hidden = ops::elementwise(b_, {gate, cell}, [&](const Exprs& e) {
      return stored_of(factor(e[0] * kHalf.tanh(cast(DType::I32, e[1]), cell_whole_bits_)), how);
    });
    if (!node_.has_input(kInputs.projection())) return hidden;
    const Expr clip = clip_in(DType::I8, node_.settings.projection_clip, state_.scale);
    return ops::unary(b_, product(hidden, how, kInputs.projection(), kInputs.projection_bias(), state_.scale),
                      [&](const Expr& steps) { return clipped(stored_of(steps, state_), clip); });
  }

  static Expr clip_in(DType type, float clip, float scale) { return constant(type, clip / scale); }
  static Expr clipped(const Expr& x, const Expr& clip) { return clip.as_int() > 0 ? clamp(x, -clip, clip) : x; }

  const NodeContext& node_;
  Builder& b_;
  const Tensor& x_;
  Affine state_;
  int cell_whole_bits_;
  /// For each gate: [time, batch, units].
  std::array<Tensor, 4> from_input_;
};

}  // namespace

Tensor integer_lstm(const NodeContext& node, const Tensor& x) { return IntegerLstm(node, x).lower(); }

Tensor state_in_shape(const NodeContext& node, size_t i, const Shape& shape) {
  const Tensor& state = node.input(i);
  node.builder.check(eq(state.elements(), product(shape)), "the state holds {} elements, and this batch needs {}",
                     {state.elements(), product(shape)});
  return ops::reshape(node.builder, state, shape);
}

}  // namespace isorun::compiler::import::litert
