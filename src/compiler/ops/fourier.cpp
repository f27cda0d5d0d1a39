// Stockham's self-sorting passes, one for each factor of the length, and Bluestein's convolution where a factor is
// large. The loops over factors unroll when the length is known, and run on the host when it is not.
#include "compiler/ops/fourier.h"

#include <numbers>

#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::ops {
namespace {

using tensor::LoopState;

constexpr int kSmallFactors[] = {4, 2, 3, 5, 7, 11, 13};
/// What is left of a length after those is one more pass, unless it is larger than this.
constexpr int kLargestRadix = 64;

Complex operator*(const Complex& a, const Complex& c) { return complex_product(a, c); }

Complex conjugate(const Complex& z) { return {z.real, -z.imaginary}; }

/// A complex tensor is two: the real parts, then the imaginary ones.
Complex element(const Tensors& z, const Position& p, const Expr& exists = boolean(true)) {
  return {z[0].at(p, exists), z[1].at(p, exists)};
}

Tensors complex_map(Builder& b, const Shape& shape, FunctionRef<Complex(const Position&)> value) {
  return {b.map(shape, [&](const Position& p) { return value(p).real; }),
          b.map(shape, [&](const Position& p) { return value(p).imaginary; })};
}

Tensors reshaped(Builder& b, const Tensors& z, const Shape& shape) {
  return {reshape(b, z[0], shape), reshape(b, z[1], shape)};
}

/// Builder::loop, unrolled for as long as the sizes are constants.
LoopState iterate(Builder& b, LoopState state, FunctionRef<Expr(const Exprs&)> proceed,
                  FunctionRef<LoopState(const LoopState&)> body) {
  while (proceed(state.sizes).is_true()) state = body(state);
  return proceed(state.sizes).is_false() ? state : b.loop(state, proceed, body);
}

/// The first of kSmallFactors that divides `n`, else `n`.
Expr next_radix(const Expr& n) {
  Expr radix = n;
  for (size_t k = std::size(kSmallFactors); k-- > 0;) {
    radix = select(eq(floor_mod(n, kSmallFactors[k]), 0), kSmallFactors[k], radix);
  }
  return radix;
}

Expr without_small_factors(Builder& b, const Expr& n) {
  return iterate(
             b, {{}, {n}}, [](const Exprs& rest) { return lt(next_radix(rest[0]), rest[0]); },
             [](const LoopState& now) { return LoopState{{}, {floor_div(now.sizes[0], next_radix(now.sizes[0]))}}; })
      .sizes[0];
}

Expr power_of_two_from(Builder& b, const Expr& least) {
  return iterate(
             b, {{}, {1}}, [&](const Exprs& power) { return lt(power[0], least); },
             [](const LoopState& now) { return LoopState{{}, {now.sizes[0] * 2}}; })
      .sizes[0];
}

/// The forward transform of each column of a complex matrix.
///
/// Between passes, flat element (k * rest + s) * columns + c is frequency k of elements s, s + rest, ... of column c.
Tensors transform_in_passes(Builder& b, const Tensors& z) {
  const Shape shape = z[0].shape;
  const DType type = z[0].type;
  const Tensors roots =
      complex_map(b, {shape[0]}, [&](const Position& p) { return conjugate(turn(type, p[0], shape[0])); });
  const auto add = [](const Exprs& x, const Exprs& y) { return Exprs{x[0] + y[0], x[1] + y[1]}; };
  const tensor::Fold sum{Exprs(2, constant(type, 0)), add};
  const auto pass = [&](const LoopState& now) {
    const Expr done = max(now.sizes[1], 1);
    const Expr radix = max(now.sizes[2], 1);
    const Expr rest = max(now.sizes[3], 1);
    const Expr run = rest * shape[1];
    const Tensors sums = b.reduce({radix, done, run}, {radix}, sum, [&](const Position& p, const Position& q) {
      const Expr angle = floor_mod(q[0] * (p[0] * done + p[1]), radix * done) * rest;
      const Complex term = element(now.tensors, {(p[1] * radix + q[0]) * run + p[2]}) * element(roots, {angle});
      return Exprs{term.real, term.imaginary};
    });
    const Expr next = next_radix(rest);
    return LoopState{reshaped(b, sums, {product(shape)}), {rest, done * radix, next, floor_div(rest, next)}};
  };
  // The length still to transform, the length transformed, the next radix, and the length that it leaves.
  const Exprs sizes{shape[0], 1, next_radix(shape[0]), floor_div(shape[0], next_radix(shape[0]))};
  const LoopState last =
      iterate(b, {reshaped(b, z, {product(shape)}), sizes}, [](const Exprs& now) { return gt(now[0], 1); }, pass);
  return reshaped(b, last.tensors, shape);
}

/// Since 2jk = j^2 + k^2 - (k - j)^2, a transform is a convolution with a chirp, which any longer transform can do.
Tensors transform_by_convolution(Builder& b, const Tensors& z) {
  const Expr n = z[0].shape[0];
  const DType type = z[0].type;
  const Expr padded = clamp(power_of_two_from(b, n * 2 - 1), 1, kMaxExtent);
  const Shape shape{padded, z[0].shape[1]};
  const Tensors chirp = complex_map(b, {n}, [&](const Position& p) {
    const Expr j = cast(DType::I64, p[0]);
    return turn(type, cast(DType::Index, j * j % cast(DType::I64, n * 2)), n * 2);
  });
  const Tensors signal =
      transform_in_passes(b, complex_map(b, shape, [&](const Position& p) {
                            return element(z, p, lt(p[0], n)) * conjugate(element(chirp, {p[0]}, lt(p[0], n)));
                          }));
  const Tensors filter = transform_in_passes(b, complex_map(b, {padded, 1}, [&](const Position& p) {
                                               const Expr distance = min(p[0], padded - p[0]);
                                               return element(chirp, {distance}, lt(distance, n));
                                             }));
  const Tensors conjugates = transform_in_passes(b, complex_map(b, shape, [&](const Position& p) {
                                                   return conjugate(element(signal, p) * element(filter, {p[0], 0}));
                                                 }));
  return complex_map(b, z[0].shape, [&](const Position& p) {
    const Complex value = conjugate(element(conjugates, p) * element(chirp, {p[0]}));
    return Complex{value.real / cast(type, padded), value.imaginary / cast(type, padded)};
  });
}

Tensors transform_columns(Builder& b, const Tensors& z) {
  return b.branch(
      le(without_small_factors(b, z[0].shape[0]), kLargestRadix), [&] { return transform_in_passes(b, z); },
      [&] { return transform_by_convolution(b, z); });
}

/// `x` is [outer, time, inner, parts].
Tensor transform_middle(Builder& b, const Tensor& x, const Transform& how, const Shape& result) {
  const Expr& n = how.length;
  const Expr& inner = x.shape[2];
  const bool mirrors = how.inverse && how.one_sided;
  // The inverse is the conjugate of the forward transform of the conjugate.
  const Tensors signal = complex_map(b, {n, x.shape[0], inner}, [&](const Position& p) {
    const Expr time = mirrors ? min(p[0], n - p[0]) : p[0];
    const Expr exists = proves(b, le(n, x.shape[1])) ? boolean(true) : lt(time, x.shape[1]);
    const Expr imaginary = widen(x.at({p[1], time, p[2], 1}, exists & gt(x.shape[3], 1)));
    const Expr flips = boolean(how.inverse) & (mirrors ? le(p[0] * 2, n) : boolean(true));
    return Complex{widen(x.at({p[1], time, p[2], 0}, exists)), select(flips, -imaginary, imaginary)};
  });
  const Tensors spectrum = transform_columns(b, reshaped(b, signal, {n, x.shape[0] * inner}));
  return b.map(result, [&](const Position& p) {
    const Complex value = element(spectrum, {p[1], p[0] * inner + p[2]});
    const Expr part = select(eq(p[3], 0), value.real, how.inverse ? -value.imaginary : value.imaginary);
    return cast(x.type, how.inverse ? part / cast(part.type(), n) : part);
  });
}

}  // namespace

Complex turn(DType type, const Expr& step, const Expr& steps) {
  const Expr quarters = floor_div(step * 4 + floor_div(steps, 2), steps);
  const Expr angle = cast(type, step * 4 - quarters * steps) / cast(type, steps) * constant(type, std::numbers::pi / 2);
  const Expr swaps = eq(floor_mod(quarters, 2), 1);
  const Expr real = select(swaps, -math::sin(angle), math::cos(angle));
  const Expr imaginary = select(swaps, math::cos(angle), math::sin(angle));
  const Expr negates = ge(floor_mod(quarters, 4), 2);
  return {select(negates, -real, real), select(negates, -imaginary, imaginary)};
}

Tensor fourier(Builder& b, const Tensor& x, const Expr& axis, const Transform& how) {
  require_float(x, "the input");
  require_min_rank(x, 2, "the input");
  const int last = x.rank() - 1;
  b.check(lt(axis, last), "the last dimension holds real and imaginary parts, and cannot be transformed");
  b.check(ge(x.shape[last], 1) & le(x.shape[last], 2), "the last dimension must have size 1 or 2, not {}",
          {x.shape[last]});
  b.check(gt(how.length, 0) & le(how.length, INT32_MAX), "a transform of length {} is out of range", {how.length});
  const Transform bounded{max(how.length, 1), how.inverse, how.one_sided};

  const Shape around = joined(sizes_around(sublist(x.shape, 0, last), axis), {x.shape[last]});
  const Expr count = how.one_sided && !how.inverse ? floor_div(how.length, 2) + 1 : how.length;
  const int parts = how.one_sided && how.inverse ? 1 : 2;
  const Tensor result = transform_middle(b, reshape(b, x, around), bounded, {around[0], count, around[2], parts});
  return reshape(b, result, replaced(spread(x.shape, {axis}, {count}), last, parts));
}

Tensor short_time_fourier(Builder& b, const Tensor& x, const Expr& step, const Tensor& window, const Transform& how) {
  require_float(x, "the signal");
  require_rank(x, 3, "the signal");
  require_same_type({x, window});
  if (window.defined()) require_shape(b, window, {how.length}, "the window");
  b.check(gt(step, 0), "a frame step of {} is out of range", {step});
  b.check(gt(how.length, 0) & le(how.length, x.shape[1]), "a frame of {} does not fit in {} samples",
          {how.length, x.shape[1]});
  const Shape shape{x.shape[0], floor_div(x.shape[1] - how.length, step) + 1, how.length, x.shape[2]};
  const Tensor frames = b.map(shape, [&](const Position& p) {
    const Expr sample = widen(x.at({p[0], p[1] * step + p[2], p[3]}));
    return window.defined() ? sample * widen(window.at({p[2]})) : sample;
  });
  return convert(b, fourier(b, frames, 2, how), x.type);
}

}  // namespace isorun::compiler::ops
