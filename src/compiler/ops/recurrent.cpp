#include "compiler/ops/recurrent.h"

#include "compiler/ops/control_flow.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/normalization.h"

namespace isorun::compiler::ops {
namespace {

/// What the kinds of cell share. A position `p` is one in a state: [direction, sample, unit].
class Recurrence {
 public:
  /// `units` is given where their number differs from the size of the hidden state.
  Recurrence(Builder& b, const RecurrentLayer& layer, int gates, const Expr& units = {})
      : b_(b), layer_(layer), gates_(gates) {
    const Tensor& x = layer.input;
    require_float(x, "the input");
    require_rank(x, 3, "the input");
    require_rank(layer.recurrence, 3, "the recurrence weights");
    require_same_type(joined_tensors());
    const Expr directions = layer.directions.size();
    type_ = compute_type(x.type);
    hidden_ = units.defined() ? units : layer.recurrence.shape[2];
    shape_ = {directions, x.shape[1], hidden_};
    require_shape(b, layer.recurrence, {directions, gates * hidden_, layer.recurrence.shape[2]},
                  "the recurrence weights");
    require_shape(b, layer.weights, {directions, gates * hidden_, x.shape[2]}, "the weights");
    if (layer.bias.defined()) require_shape(b, layer.bias, {directions, 2 * gates * hidden_}, "the bias");
    if (layer.lengths.defined()) {
      require_integer(layer.lengths, "the lengths");
      require_shape(b, layer.lengths, {x.shape[1]}, "the lengths");
      check_between(b, layer.lengths, 0, x.shape[0], "length");
    }
    const Tensor rounded = as_operand(x);
    projected_ = b.contract(type_, {x.shape[0], x.shape[1], directions, gates * hidden_}, {layer.weights.shape[2]},
                            [&](const Position& p, const Position& k) {
                              return Exprs{rounded.at({p[0], p[1], k[0]}), layer.weights.at({p[2], p[3], k[0]})};
                            });
  }

  const Shape& shape() const { return shape_; }

  /// A layer of 16-bit floats multiplies in that type, and keeps its states and sums in F32.
  Tensor as_operand(const Tensor& x) const {
    if (layer_.round_factor) return layer_.round_factor(x);
    if (!rounds_operands()) return x;
    return narrow_hidden_ && x.id == narrow_hidden_->first ? narrow_hidden_->second : convert(b_, x, layer_.input.type);
  }

  /// The products of `state` with the recurrence weights of `count` gates from `first`.
  Tensor recur(const Tensor& state, int first, int count) const {
    const Tensor rounded = as_operand(state);
    return b_.contract(
        type_, replaced(shape_, 2, count * hidden_), {state.shape[2]}, [&](const Position& p, const Position& k) {
          return Exprs{rounded.at({p[0], p[1], k[0]}), layer_.recurrence.at({p[0], first * hidden_ + p[2], k[0]})};
        });
  }

  /// The input's part of a gate, with its bias.
  Expr from_input(const Expr& step, int gate, const Position& p) const {
    const Expr time = time_of(step, p[0], p[1]);
    return with_bias(projected_.at({time, p[1], p[0], gate * hidden_ + p[2]}, is_active(step, p[1])), gate, p);
  }

  /// The state's part of a gate, with its bias. `products` came from `recur` with the same `first`.
  Expr from_state(const Tensor& products, int first, int gate, const Position& p) const {
    return with_bias(products.at({p[0], p[1], (gate - first) * hidden_ + p[2]}), gates_ + gate, p);
  }

  Expr activate(size_t which, const Expr& x, const Position& p) const {
    Exprs values;
    for (const Direction& direction : layer_.directions) values.push_back(direction.activations.at(which)(x));
    return pick(values, p[0]);
  }

  /// Runs `cell`, which gives the next states, over time.
  Tensors run(FunctionRef<Tensors(const Expr& step, const Tensors& states)> cell) const {
    const Expr& steps = layer_.input.shape[0];
    Tensors carried;
    for (const Tensor& initial : layer_.initial) {
      const Shape shape = carried.empty() ? replaced(shape_, 2, layer_.recurrence.shape[2]) : shape_;
      if (initial.defined()) require_shape(b_, initial, shape, "the initial state");
      carried.push_back(b_.map(
          shape, [&](const Position& p) { return initial.defined() ? widen(initial.at(p)) : constant(type_, 0); }));
    }
    const size_t count = carried.size();
    // The rounded state is carried too, so that the step which makes it can store it.
    if (rounds_operands()) carried.push_back(convert(b_, carried[0], layer_.input.type));
    carried.push_back(zeros(b_, carried[rounds_operands() ? count : 0].type, inserted(carried[0].shape, 0, steps)));
    carried = repeat(b_, steps, carried, [&](const Expr& step, const Tensors& before) {
      if (rounds_operands()) narrow_hidden_ = {before[0].id, before[count]};
      Tensors after = cell(step, before);
      narrow_hidden_.reset();
      for (size_t k = 0; k < count; ++k) {
        after[k] = b_.map(before[k].shape, [&](const Position& p) {
          return select(is_active(step, p[1]), after[k].at(p), before[k].at(p));
        });
      }
      if (rounds_operands()) after.push_back(convert(b_, after[0], layer_.input.type));
      after.push_back(put(b_, before.back(), 0, step, after[rounds_operands() ? count : 0]));
      return after;
    });

    const Tensor& by_step = carried.back();
    Tensors results{b_.map(by_step.shape, [&](const Position& p) {
      return cast(layer_.input.type, by_step.at(replaced(p, 0, time_of(p[0], p[1], p[2])), is_active(p[0], p[2])));
    })};
    // A sample of no steps ends with zeros and not with its initial state, as in ONNX Runtime.
    for (size_t k = 0; k < layer_.initial.size(); ++k) {
      results.push_back(b_.map(carried[k].shape, [&](const Position& p) {
        return cast(layer_.input.type, carried[k].at(p, is_active(0, p[1])));
      }));
    }
    return results;
  }

 private:
  bool rounds_operands() const { return is_half(layer_.input.type) && !layer_.round_factor; }

  Tensors joined_tensors() const {
    Tensors all{layer_.input, layer_.weights, layer_.recurrence, layer_.bias};
    all.insert(all.end(), layer_.initial.begin(), layer_.initial.end());
    return all;
  }

  Expr length(const Expr& sample) const {
    const Expr& steps = layer_.input.shape[0];
    if (!layer_.lengths.defined()) return steps;
    return cast(DType::Index, clamp(layer_.lengths.at({sample}), 0, cast(layer_.lengths.type, steps)));
  }

  Expr is_active(const Expr& step, const Expr& sample) const {
    return layer_.lengths.defined() ? lt(step, length(sample)) : boolean(true);
  }

  /// The time that a step reads; also the step that reads a time.
  Expr time_of(const Expr& step, const Expr& direction, const Expr& sample) const {
    Exprs times;
    for (const Direction& each : layer_.directions)
      times.push_back(each.is_reversed ? length(sample) - 1 - step : step);
    return pick(times, direction);
  }

  Expr with_bias(const Expr& sum, int part, const Position& p) const {
    return layer_.bias.defined() ? sum + widen(layer_.bias.at({p[0], part * hidden_ + p[2]})) : sum;
  }

  Builder& b_;
  const RecurrentLayer& layer_;
  int gates_;
  DType type_;
  Expr hidden_;
  Shape shape_;
  /// [time, sample, direction, gates * hidden]
  Tensor projected_;
  /// Within a step: the hidden state, and its rounded copy.
  mutable std::optional<std::pair<tensor::ValueId, Tensor>> narrow_hidden_;
};

Expr clipped(const Expr& x, double clip) { return clip > 0 ? clamp(x, like(x, -clip), like(x, clip)) : x; }

class Lstm {
 public:
  Lstm(Builder& b, const RecurrentLayer& layer, const LstmCell& cell)
      : b_(b), cell_(cell), rnn_(b, layer, kGates, cell.projection.defined() ? cell.projection.shape.back() : Expr()) {
    require_same_type(
        {layer.input, cell.peepholes, cell.norm_scales, cell.norm_biases, cell.projection, cell.projection_bias});
    const auto require = [&](const Tensor& x, const Shape& shape, std::string_view what) {
      if (x.defined()) require_shape(b, x, inserted(shape, 0, rnn_.shape()[0]), what);
    };
    const Expr& outputs = layer.recurrence.shape[2];
    require(cell.peepholes, {3 * units()}, "the peepholes");
    require(cell.norm_scales, {4 * units()}, "the scales of the gates");
    require(cell.norm_biases, {4 * units()}, "the bias");
    require(cell.projection, {outputs, units()}, "the projection");
    require(cell.projection_bias, {outputs}, "the projection's bias");
  }

  Tensors run() const {
    return rnn_.run([&](const Expr& step, const Tensors& states) {
      const Tensor products = rnn_.recur(states[0], 0, kGates);
      const auto gate = [&](Gate which, const Tensor& memory) { return gate_of(which, step, products, memory); };
      const Tensor input = gate(cell_.coupling == Coupling::ToForget ? kForget : kInput, states[1]);
      const Tensor forget = cell_.coupling == Coupling::None ? gate(kForget, states[1]) : input;
      const Tensor candidate = gate(kCandidate, states[1]);
      const Tensor memory = b_.map(rnn_.shape(), [&](const Position& p) {
        const Expr kept = cell_.coupling == Coupling::ToInput ? 1 - input.at(p) : forget.at(p);
        const Expr taken = cell_.coupling == Coupling::ToForget ? 1 - forget.at(p) : input.at(p);
        return clipped(kept * states[1].at(p) + taken * candidate.at(p), cell_.clip);
      });
      const Tensor output = gate(kOutput, memory);
      const auto hidden = [&](const Position& p) { return output.at(p) * rnn_.activate(2, memory.at(p), p); };
      return Tensors{projected(b_.map(rnn_.shape(), hidden)), memory};
    });
  }

 private:
  enum Gate : uint8_t { kInput, kOutput, kForget, kCandidate, kGates };

  const Expr& units() const { return rnn_.shape()[2]; }

  Tensor gate_of(int which, const Expr& step, const Tensor& products, const Tensor& memory) const {
    const auto own = [&](const Tensor& x, const Position& p) { return widen(x.at({p[0], which * units() + p[2]})); };
    const auto sum = [&](const Position& p) {
      const Expr both = rnn_.from_input(step, which, p) + rnn_.from_state(products, 0, which, p);
      return cell_.peepholes.defined() && which != kCandidate ? both + own(cell_.peepholes, p) * memory.at(p) : both;
    };
    constexpr double kEpsilon = 1e-8;
    const bool normalizes = cell_.norm_scales.defined();
    const Tensor normal =
        normalizes ? layer_norm(b_, b_.map(rnn_.shape(), sum), {2}, {}, {}, kEpsilon).result : Tensor();
    return b_.map(rnn_.shape(), [&](const Position& p) {
      Expr value = normalizes ? normal.at(p) * own(cell_.norm_scales, p) : sum(p);
      if (cell_.norm_biases.defined()) value = value + own(cell_.norm_biases, p);
      return rnn_.activate(which == kCandidate ? 1 : 0, value, p);
    });
  }

  Tensor projected(const Tensor& hidden) const {
    if (!cell_.projection.defined()) return hidden;
    const Tensor rounded = rnn_.as_operand(hidden);
    const Tensor sums =
        b_.contract(hidden.type, replaced(hidden.shape, 2, cell_.projection.shape[1]), {units()},
                    [&](const Position& p, const Position& k) {
                      return Exprs{rounded.at({p[0], p[1], k[0]}), cell_.projection.at({p[0], p[2], k[0]})};
                    });
    return b_.map(sums.shape, [&](const Position& p) {
      const Tensor& bias = cell_.projection_bias;
      return clipped(bias.defined() ? sums.at(p) + widen(bias.at({p[0], p[2]})) : sums.at(p), cell_.projection_clip);
    });
  }

  Builder& b_;
  const LstmCell& cell_;
  Recurrence rnn_;
};

}  // namespace

Tensors simple_rnn(Builder& b, const RecurrentLayer& layer) {
  const Recurrence rnn(b, layer, 1);
  return rnn.run([&](const Expr& step, const Tensors& states) {
    const Tensor products = rnn.recur(states[0], 0, 1);
    return Tensors{b.map(rnn.shape(), [&](const Position& p) {
      return rnn.activate(0, rnn.from_input(step, 0, p) + rnn.from_state(products, 0, 0, p), p);
    })};
  });
}

Tensors gru(Builder& b, const RecurrentLayer& layer, bool reset_after) {
  enum Gate : uint8_t { kUpdate, kReset, kCandidate, kGates };
  const Recurrence rnn(b, layer, kGates);
  return rnn.run([&](const Expr& step, const Tensors& states) {
    const Tensor& hidden = states[0];
    const Tensor products = rnn.recur(hidden, 0, reset_after ? kGates : kCandidate);
    const auto gate = [&](Gate which, const Position& p) {
      return rnn.activate(0, rnn.from_input(step, which, p) + rnn.from_state(products, 0, which, p), p);
    };
    const auto reset_hidden = [&](const Position& p) { return gate(kReset, p) * hidden.at(p); };
    const Tensor reset_products = reset_after ? Tensor() : rnn.recur(b.map(rnn.shape(), reset_hidden), kCandidate, 1);
    return Tensors{b.map(rnn.shape(), [&](const Position& p) {
      const Expr from_state = reset_after ? gate(kReset, p) * rnn.from_state(products, 0, kCandidate, p)
                                          : rnn.from_state(reset_products, kCandidate, kCandidate, p);
      const Expr candidate = rnn.activate(1, rnn.from_input(step, kCandidate, p) + from_state, p);
      return (1 - gate(kUpdate, p)) * candidate + gate(kUpdate, p) * hidden.at(p);
    })};
  });
}

Tensors lstm(Builder& b, const RecurrentLayer& layer, const LstmCell& cell) { return Lstm(b, layer, cell).run(); }

}  // namespace isorun::compiler::ops
