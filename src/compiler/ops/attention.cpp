#include "compiler/ops/attention.h"

#include "compiler/ir/math/functions.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/matmul.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/normalization.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::ops {
namespace {

/// The product of each head of `x` with the head of `shared` that serves it, or with its transpose.
Tensor multiply_heads(Builder& b, const Tensor& x, const Tensor& shared, bool transposed,
                      FunctionRef<Expr(const Position&)> is_filled = {}) {
  require_rank(x, 4, "the queries");
  require_rank(shared, 4, "the keys and values");
  const Expr batch = require_equal(b, x.shape[0], shared.shape[0], "the batch sizes");
  const Expr depth =
      require_equal(b, x.shape[3], shared.shape[transposed ? 3 : 2],
                    transposed ? "the head sizes of queries and keys" : "the numbers of keys and values");
  const Expr& heads = shared.shape[1];
  const Expr group = x.shape[1] == heads ? 1 : floor_div(x.shape[1], max(heads, 1));
  b.check(eq(x.shape[1], heads * group), "{} query heads cannot share {} key and value heads", {x.shape[1], heads});
  const Expr& columns = shared.shape[transposed ? 2 : 3];
  const Tensor sums = b.contract(sum_type(x.type), {batch, heads, group, x.shape[2], columns}, {depth},
                                 [&](const Position& p, const Position& k) {
                                   const Position place{p[0], p[1], transposed ? p[4] : k[0], transposed ? k[0] : p[4]};
                                   return Exprs{x.at({p[0], p[1] * group + p[2], p[3], k[0]}),
                                                shared.at(place, is_filled ? is_filled(place) : boolean(true))};
                                 });
  return reshape(b, sums, {batch, x.shape[1], x.shape[2], columns});
}

Tensor scale_products(Builder& b, const Tensor& products, double scale, const Expr& head_size) {
  const Expr factor =
      scale != 0 ? constant(products.type, scale) : constant(products.type, 1) / sqrt(cast(products.type, head_size));
  return unary(b, products, [&](const Expr& product) { return product * factor; });
}

/// `x` with each head repeated, so that there are `heads`.
Tensor repeat_heads(Builder& b, const Tensor& x, const Expr& heads) {
  if (x.shape[1] == heads) return x;
  const Expr copies = max(floor_div(heads, max(x.shape[1], 1)), 1);
  b.check(eq(x.shape[1] * copies, heads), "{} value heads cannot share {} key or query heads", {heads, x.shape[1]});
  return b.map(replaced(x.shape, 1, heads),
               [&](const Position& p) { return x.at(replaced(p, 1, floor_div(p[1], copies))); });
}

/// The state after step `time`.
Tensor advance(Builder& b, const LinearAttention& layer, Tensor state, const Expr& time) {
  const auto now = [&](const Tensor& x) { return convert(b, slice_axis(b, x, 2, {time, 1}), state.type); };
  if (layer.decay.defined()) {
    const Tensor kept =
        unary(b, transpose(b, now(layer.decay), {0, 1, 3, 2}), [](const Expr& e) { return math::exp(e); });
    state = binary(b, state, broadcast_to(b, kept, state.shape), std::multiplies<Expr>());
  }
  const Tensor key = now(layer.keys);
  Tensor value = now(layer.values);
  if (layer.rate.defined()) {
    value = elementwise(b, {value, multiply_heads(b, key, state, false), broadcast_to(b, now(layer.rate), value.shape)},
                        [](const Exprs& e) { return (e[0] - e[1]) * e[2]; });
  }
  return b.map(state.shape, [&](const Position& p) {
    return state.at(p) + key.at({p[0], p[1], 0, p[2]}) * value.at({p[0], p[1], 0, p[3]});
  });
}

}  // namespace

Tensor split_heads(Builder& b, const Tensor& x, const Expr& heads) {
  require_rank(x, 3, "an input with merged heads");
  b.check(ge(heads, 1) & le(heads, INT32_MAX), "{} is not a number of heads", {heads});
  b.check(eq(floor_mod(x.shape[2], heads), 0), "{} elements do not divide into {} heads", {x.shape[2], heads});
  const Expr size = floor_div(x.shape[2], heads);
  return b.map({x.shape[0], heads, x.shape[1], size},
               [&](const Position& p) { return x.at({p[0], p[2], p[1] * size + p[3]}); });
}

Tensor merge_heads(Builder& b, const Tensor& x) {
  return reshape(b, transpose(b, x, {0, 2, 1, 3}), {x.shape[0], x.shape[2], x.shape[1] * x.shape[3]});
}

Tensor extend_cache(Builder& b, const Tensor& past, const Tensor& fresh) {
  if (!past.defined()) return fresh;
  require_rank(fresh, 4, "the keys and values");
  require_rank(past, 4, "the past");
  return concat(b, {past, fresh}, 2);
}

Tensor write_cache(Builder& b, const Tensor& cache, const Tensor& fresh, FunctionRef<Expr(const Position&)> start) {
  const int along = cache.rank() - 2;
  require_same_type({cache, fresh});
  require_shape(b, cache, replaced(fresh.shape, along, cache.shape[along]), "the past");
  return b.scatter(
      cache, fresh.shape, {}, [](const Expr&, const Expr& update) { return update; },
      [&](const Position& p, const Position&) {
        return tensor::Write{0, replaced(p, along, start(p) + p[along]), fresh.at(p)};
      });
}

Tensor attention_scores(Builder& b, const Tensor& queries, const Tensor& keys, double scale) {
  require_float(queries, "the queries");
  require_same_type({queries, keys});
  const Tensor products = multiply_heads(b, queries, keys, true);
  return scale_products(b, products, scale, queries.shape[3]);
}

Tensor soft_cap(Builder& b, const Tensor& scores, double cap) {
  if (cap <= 0) return scores;
  return unary(b, scores, [&](const Expr& x) { return math::tanh(x / like(x, cap)) * like(x, cap); });
}

Tensor add_score_bias(Builder& b, const Tensor& scores, const Tensor& bias) {
  if (bias.type != DType::Bool) return add_bias(b, scores, bias);
  const Tensor whole = broadcast_to(b, bias, scores.shape);
  return hide_scores(b, scores, [&](const Position& p) { return whole.at(p); });
}

Tensor hide_scores(Builder& b, const Tensor& scores, FunctionRef<Expr(const Position&)> is_seen, double penalty) {
  const Expr added = constant(scores.type, penalty);
  // What is hidden outright may be NaN, as in the unused rows of a cache.
  const bool is_outright = penalty == -std::numeric_limits<double>::infinity();
  return b.map(scores.shape, [&](const Position& p) {
    return select(is_seen(p), scores.at(p), is_outright ? added : scores.at(p) + added);
  });
}

Tensor attention_weights(Builder& b, const Tensor& scores, const Tensor& sinks) {
  if (!sinks.defined()) return softmax(b, scores, {3});
  require_shape(b, sinks, {scores.shape[1]}, "the sinks");
  const Tensor column =
      b.map(replaced(scores.shape, 3, 1), [&](const Position& p) { return cast(scores.type, sinks.at({p[1]})); });
  // In front, its place in the sum does not depend on the number of keys.
  return slice_axis(b, softmax(b, concat(b, {column, scores}, 3), {3}), 3, {1, scores.shape[3]});
}

Tensor zero_fully_masked_rows(Builder& b, const Tensor& weights, const Tensor& scores) {
  const Expr hidden = tensor::identity_of(ScalarOp::Max, scores.type);
  return b.map(weights.shape, [&](const Position& p) {
    return select(eq(scores.at(p), hidden), constant(weights.type, 0), weights.at(p));
  });
}

Tensor mix_values(Builder& b, const Tensor& weights, const Tensor& values,
                  FunctionRef<Expr(const Position&)> is_filled) {
  require_float(values, "the values");
  return convert(b, multiply_heads(b, weights, values, false, is_filled), values.type);
}

Tensor rotate_pairs(Builder& b, const Tensor& x, const Tensor& cosines, const Tensor& sines, bool interleaved) {
  require_float(x, "the input");
  require_rank(x, 4, "the input");
  require_rank(cosines, 3, "the cosines at the positions");
  require_shape(b, sines, cosines.shape, "the sines at the positions");
  const Expr& pairs = cosines.shape[2];
  b.check(le(pairs * 2, x.shape[3]), "cannot turn {} pairs in a head of size {}", {pairs, x.shape[3]});
  const Shape angles{x.shape[0], x.shape[2], pairs};
  require_broadcastable(b, cosines.shape, angles);
  return b.map(x.shape, [&](const Position& p) {
    const Expr turns = lt(p[3], pairs * 2);
    const Expr pair = interleaved ? floor_div(p[3], 2) : floor_mod(p[3], pairs);
    const Expr side = interleaved ? floor_mod(p[3], 2) : floor_div(p[3], pairs);
    const Position angle = broadcast_position(b, cosines.shape, angles, {p[0], p[2], pair});
    const Expr own = widen(x.at(p));
    const Expr other = widen(x.at(replaced(p, 3, p[3] + (1 - side * 2) * (interleaved ? 1 : pairs)), turns));
    const Expr across = other * cast(own.type(), sines.at(angle, turns));
    const Expr turned = own * cast(own.type(), cosines.at(angle, turns)) + select(eq(side, 0), -across, across);
    return cast(x.type, select(turns, turned, own));
  });
}

Tensors linear_attention(Builder& b, const LinearAttention& given) {
  LinearAttention layer = given;
  layer.keys = repeat_heads(b, given.keys, given.values.shape[1]);
  const Tensor queries = repeat_heads(b, given.queries, max(given.queries.shape[1], given.values.shape[1]));
  require_float(queries, "the queries");
  require_same_type({queries, layer.keys, layer.values});
  const Shape steps{queries.shape[0], layer.keys.shape[1], queries.shape[2]};
  require_shape(b, layer.keys, joined(steps, {queries.shape[3]}), "the keys");
  require_shape(b, layer.values, joined(steps, {layer.values.shape[3]}), "the values");
  for (const Tensor& gate : {layer.decay, layer.rate}) {
    if (gate.defined()) require_equal(b, gate.shape[2], steps[2], "the lengths of the queries and a gate");
  }
  const DType type = compute_type(queries.type);
  const Shape memory{steps[0], steps[1], queries.shape[3], layer.values.shape[3]};
  if (layer.state.defined()) require_shape(b, layer.state, memory, "the state");
  const Tensor first =
      layer.state.defined() ? convert(b, reshape(b, layer.state, memory), type) : zeros(b, type, memory);
  const DType stored = layer.state.defined() ? layer.state.type : queries.type;
  Tensors start{zeros(b, queries.type, replaced(queries.shape, 3, memory[3])), first};
  if (layer.keeps_every_state) start.push_back(zeros(b, stored, inserted(memory, 1, steps[2])));
  Tensors last = repeat(b, steps[2], start, [&](const Expr& time, const Tensors& before) {
    const Tensor state = advance(b, layer, before[1], time);
    const Tensor sums = multiply_heads(b, slice_axis(b, queries, 2, {time, 1}), state, false);
    const Tensor output = convert(b, scale_products(b, sums, layer.scale, queries.shape[3]), queries.type);
    Tensors after{put(b, before[0], 2, time, take(b, output, 2, 0)), state};
    if (layer.keeps_every_state) after.push_back(put(b, before[2], 1, time, convert(b, state, stored)));
    return after;
  });
  last[1] = convert(b, last[1], stored);
  return last;
}

}  // namespace isorun::compiler::ops
