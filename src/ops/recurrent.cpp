#include "ops/recurrent.h"

#include "ops/control_flow.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"

namespace isorun::ops {
namespace {

/// What the kinds of cell share. A position `p` is one in a state: [direction, sample, unit].
class Recurrence {
 public:
  Recurrence(Builder& b, const RecurrentLayer& layer, int gates) : b_(b), layer_(layer), gates_(gates) {
    const Tensor& x = layer.input;
    require_float(x, "the input");
    require_rank(x, 3, "the input");
    require_rank(layer.recurrence, 3, "the recurrence weights");
    require_same_type(joined_tensors());
    const Expr directions = layer.directions.size();
    type_ = compute_type(x.type);
    hidden_ = layer.recurrence.shape[2];
    shape_ = {directions, x.shape[1], hidden_};
    require_shape(b, layer.recurrence, {directions, gates * hidden_, hidden_}, "the recurrence weights");
    require_shape(b, layer.weights, {directions, gates * hidden_, x.shape[2]}, "the weights");
    if (layer.bias.defined()) require_shape(b, layer.bias, {directions, 2 * gates * hidden_}, "the bias");
    if (layer.lengths.defined()) {
      require_integer(layer.lengths, "the lengths");
      require_shape(b, layer.lengths, {x.shape[1]}, "the lengths");
    }
    projected_ = b.contract(type_, {x.shape[0], x.shape[1], directions, gates * hidden_}, {layer.weights.shape[2]},
                            [&](const Position& p, const Position& k) {
                              return Exprs{x.at({p[0], p[1], k[0]}), layer.weights.at({p[2], p[3], k[0]})};
                            });
  }

  const Shape& shape() const { return shape_; }

  /// The products of `state` with the recurrence weights of `count` gates from `first`.
  Tensor recur(const Tensor& state, int first, int count) const {
    return b_.contract(
        type_, replaced(shape_, 2, count * hidden_), {hidden_}, [&](const Position& p, const Position& k) {
          return Exprs{state.at({p[0], p[1], k[0]}), layer_.recurrence.at({p[0], first * hidden_ + p[2], k[0]})};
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
      if (initial.defined()) require_shape(b_, initial, shape_, "the initial state");
      carried.push_back(b_.map(
          shape_, [&](const Position& p) { return initial.defined() ? widen(initial.at(p)) : constant(type_, 0); }));
    }
    carried.push_back(zeros(b_, type_, inserted(shape_, 0, steps)));
    carried = repeat(b_, steps, carried, [&](const Expr& step, const Tensors& before) {
      Tensors after = cell(step, before);
      for (size_t k = 0; k < after.size(); ++k) {
        after[k] = b_.map(
            shape_, [&](const Position& p) { return select(is_active(step, p[1]), after[k].at(p), before[k].at(p)); });
      }
      after.push_back(put(b_, before.back(), 0, step, after[0]));
      return after;
    });

    const Tensor& by_step = carried.back();
    Tensors results{b_.map(by_step.shape, [&](const Position& p) {
      return cast(layer_.input.type, by_step.at(replaced(p, 0, time_of(p[0], p[1], p[2])), is_active(p[0], p[2])));
    })};
    for (size_t k = 0; k < layer_.initial.size(); ++k) results.push_back(convert(b_, carried[k], layer_.input.type));
    return results;
  }

 private:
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

Tensors lstm(Builder& b, const RecurrentLayer& layer, const Tensor& peepholes, bool coupled) {
  enum Gate : uint8_t { kInput, kOutput, kForget, kCandidate, kGates };
  const Recurrence rnn(b, layer, kGates);
  const Expr& units = rnn.shape()[2];
  require_same_type({layer.input, peepholes});
  if (peepholes.defined()) require_shape(b, peepholes, {rnn.shape()[0], 3 * units}, "the peepholes");
  return rnn.run([&](const Expr& step, const Tensors& states) {
    const Tensor products = rnn.recur(states[0], 0, kGates);
    const auto sum = [&](int which, const Position& p) {
      return rnn.from_input(step, which, p) + rnn.from_state(products, 0, which, p);
    };
    const auto gate = [&](int which, const Tensor& cell, const Position& p) {
      if (!peepholes.defined()) return rnn.activate(0, sum(which, p), p);
      return rnn.activate(0, sum(which, p) + widen(peepholes.at({p[0], which * units + p[2]})) * cell.at(p), p);
    };
    const Tensor cell = b.map(rnn.shape(), [&](const Position& p) {
      const Expr input = gate(kInput, states[1], p);
      const Expr forget = coupled ? 1 - input : gate(kForget, states[1], p);
      return forget * states[1].at(p) + input * rnn.activate(1, sum(kCandidate, p), p);
    });
    const auto hidden = [&](const Position& p) { return gate(kOutput, cell, p) * rnn.activate(2, cell.at(p), p); };
    return Tensors{b.map(rnn.shape(), hidden), cell};
  });
}

}  // namespace isorun::ops
