#include "compiler/import/litert/lstm.h"

#include <cmath>

#include "compiler/import/litert/quantized.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/matmul.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reduction.h"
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
    ops::require_type(x, DType::I8, "a quantised input");
    ops::require_type(node.input(kInputs.hidden_state), DType::I8, "the hidden state");
    ops::require_type(node.input(kInputs.cell_state()), DType::I16, "the cell state");
    cell_whole_bits_ = 15 + static_cast<int>(std::lround(std::log2(node.input_affine(kInputs.cell_state()).scale)));
    if (cell_whole_bits_ < 0 || cell_whole_bits_ > 6) user_error("the cell state's scale must be from 2^-15 to 2^-9");
    for (const Gate gate : {kInputGate, kForgetGate, kCandidate, kOutputGate}) {
      if (gate == kInputGate && !node.has_input(kInputs.weights(gate))) continue;
      from_input_[gate] = product(x, node.input_affine(), kInputs.weights(gate),
                                  normalizes() ? std::nullopt : std::optional(kInputs.bias(gate)), sum_scale(gate));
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
      const Tensor hidden = next_hidden(gate_of(kOutputGate, time, now[0], cell), cell);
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

  bool normalizes() const { return node_.has_input(LstmInputs::norm_scale(kForgetGate)); }

  /// What one step of a gate's sum stands for.
  float sum_scale(Gate gate) const {
    return normalizes() ? affine_of(node_.intermediate_info(gate)).scale : kGateScale;
  }

  /// Input `i`, which has an element of `type` for each unit of `x`, as I32.
  Tensor per_unit(size_t i, DType type, const Tensor& x) const {
    ops::require_type(node_.input(i), type, isorun::format("input {}", i));
    ops::require_shape(b_, node_.input(i), {x.shape[1]}, isorun::format("input {}", i));
    return ops::convert(b_, node_.input(i), DType::I32);
  }

  Tensor with_peephole(Gate gate, const Tensor& sums, const Tensor& cell) const {
    const size_t weights = kInputs.peephole(gate);
    if (gate == kCandidate || !node_.has_input(weights)) return sums;
    const Multiplier factor(static_cast<float>(std::ldexp(1.0, cell_whole_bits_ - 15) *
                                               node_.input_affine(weights).scale / sum_scale(gate)));
    return ops::elementwise(b_, {sums, cell, per_unit(weights, DType::I16, sums)},
                            [&](const Exprs& e) { return saturated(e[0] + factor(cast(DType::I32, e[1]) * e[2])); });
  }

  /// The mean and the normal values have 10 bits after the point.
  Tensor normalized(Gate gate, const Tensor& sums) const {
    constexpr int64_t kOne = 1 << 10;
    const int64_t units = std::max<int64_t>(ops::fixed(sums.shape[1], "the number of units"), 1);
    const float scale = node_.input_affine(LstmInputs::norm_scale(gate)).scale;
    const Tensor wide = ops::convert(b_, sums, DType::I64);
    const Tensor mean = ops::unary(b_, ops::reduce(b_, ops::Reducer::Sum, wide, {1}, true),
                                   [&](const Expr& sum) { return sum * kOne / units; });
    const Tensor variance = ops::binary(
        b_, ops::reduce(b_, ops::Reducer::SumSquare, wide, {1}, true), mean,
        [&](const Expr& squares, const Expr& middle) {
          const Expr whole = cast(DType::I32, (squares * (kOne * kOne / units) - middle * middle) / (kOne * kOne));
          return select(lt(whole, 1), max(constant(DType::I32, 10000 * scale), 1), whole);
        });
    const Multiplier to_gate(scale / kGateScale);
    const Tensors operands{sums, mean, variance, per_unit(LstmInputs::norm_scale(gate), DType::I16, sums),
                           per_unit(kInputs.bias(gate), DType::I32, sums)};
    return ops::elementwise(b_, operands, [&](const Exprs& e) {
      const Expr scaled = inverse_root(e[2])(e[0] * kOne - cast(DType::I32, e[1])) * e[3] + e[4];
      return saturated(to_gate(rounding_shift(scaled, i32(10))));
    });
  }

  /// As 16-bit fractions, held in I32.
  Tensor gate_of(Gate gate, const Expr& time, const Tensor& hidden, const Tensor& cell) const {
    const Tensor from_state = product(hidden, state_, kInputs.recurrence(gate), std::nullopt, sum_scale(gate));
    const Tensor products = ops::binary(b_, ops::take(b_, from_input_[gate], 0, time), from_state,
                                        [](const Expr& x, const Expr& y) { return saturated(saturated(x) + y); });
    const Tensor sums = with_peephole(gate, products, cell);
    return ops::unary(b_, normalizes() ? normalized(gate, sums) : sums, [&](const Expr& sum) {
      return gate == kCandidate ? kHalf.tanh(sum, kGateWholeBits) : kHalf.logistic(sum, kGateWholeBits);
    });
  }

  Tensor next_cell(const Expr& time, const Tensor& hidden, const Tensor& cell) const {
    const Tensor forget = gate_of(kForgetGate, time, hidden, cell);
    const Tensor input = from_input_[kInputGate].defined()
                             ? gate_of(kInputGate, time, hidden, cell)
                             : ops::unary(b_, forget, [](const Expr& e) { return INT16_MAX - e; });
    const Expr clip = clip_in(DType::I16, node_.settings.cell_clip, node_.input_affine(kInputs.cell_state()).scale);
    return ops::elementwise(b_, {cell, forget, input, gate_of(kCandidate, time, hidden, cell)}, [&](const Exprs& e) {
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
