#include "compiler/ops/normalization.h"

#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::ops {
namespace {

Tensor minus_row_max(Builder& b, const Reduction& over, const Tensor& x) {
  require_float(x, "the input");
  const Tensor row_max = over.fold(ScalarOp::Max, [&](const Position& p) { return widen(x.at(p)); });
  return b.map(x.shape, [&](const Position& p) { return widen(x.at(p)) - over.at(row_max, p); });
}

Tensor inverse_root(Builder& b, const Tensor& variance, double epsilon) {
  return unary(b, variance, [&](const Expr& e) { return like(e, 1) / sqrt(e + like(e, epsilon)); });
}

/// `value` times `scale` plus `bias`, at `p` in `shape`.
Expr apply_affine(const Builder& b, Expr value, const Tensor& scale, const Tensor& bias, const Shape& shape,
                  const Position& p) {
  if (scale.defined()) value = value * cast(value.type(), broadcast_at(b, scale, shape, p));
  if (bias.defined()) value = value + cast(value.type(), broadcast_at(b, bias, shape, p));
  return value;
}

}  // namespace

Tensor softmax(Builder& b, const Tensor& x, const Exprs& axes) {
  const Reduction over(b, x.shape, axes);
  const Tensor powers = unary(b, minus_row_max(b, over, x), [](const Expr& e) { return math::exp(e); });
  const Tensor sums = over.fold(ScalarOp::Add, [&](const Position& p) { return powers.at(p); });
  const Tensor scales = unary(b, sums, [](const Expr& sum) { return like(sum, 1) / sum; });
  return b.map(x.shape, [&](const Position& p) { return cast(x.type, powers.at(p) * over.at(scales, p)); });
}

Tensor log_softmax(Builder& b, const Tensor& x, const Exprs& axes) {
  const Reduction over(b, x.shape, axes);
  const Tensor shifted = minus_row_max(b, over, x);
  const Tensor logs = over.log_of_sum([&](const Position& p) { return math::exp(shifted.at(p)); });
  return b.map(x.shape, [&](const Position& p) { return cast(x.type, shifted.at(p) - over.at(logs, p)); });
}

Moments moments(const Reduction& over, const Tensor& x) {
  require_float(x, "the input");
  const Tensor mean = over.mean([&](const Position& p) { return widen(x.at(p)); });
  return {mean, over.mean([&](const Position& p) {
            const Expr deviation = widen(x.at(p)) - over.at(mean, p);
            return deviation * deviation;
          })};
}

Normalized layer_norm(Builder& b, const Tensor& x, const Exprs& axes, const Tensor& scale, const Tensor& bias,
                      double epsilon) {
  if (scale.defined()) require_broadcastable(b, scale.shape, x.shape);
  if (bias.defined()) require_broadcastable(b, bias.shape, x.shape);
  const Reduction over(b, x.shape, axes);
  const Moments statistics = moments(over, x);
  const Tensor inverse = inverse_root(b, statistics.variance, epsilon);
  const Tensor result = b.map(x.shape, [&](const Position& p) {
    const Expr normal = (widen(x.at(p)) - over.at(statistics.mean, p)) * over.at(inverse, p);
    return cast(x.type, apply_affine(b, normal, scale, bias, x.shape, p));
  });
  return {result, statistics.mean, inverse};
}

Normalized rms_norm(Builder& b, const Tensor& x, const Exprs& axes, const Tensor& scale, double epsilon) {
  require_float(x, "the input");
  if (scale.defined()) require_broadcastable(b, scale.shape, x.shape);
  const Reduction over(b, x.shape, axes);
  const Tensor squares = over.mean([&](const Position& p) { return widen(x.at(p)) * widen(x.at(p)); });
  const Tensor inverse = inverse_root(b, squares, epsilon);
  const Tensor result = b.map(x.shape, [&](const Position& p) {
    const Expr normal = widen(x.at(p)) * over.at(inverse, p);
    return cast(scale.defined() ? scale.type : x.type, apply_affine(b, normal, scale, {}, x.shape, p));
  });
  return {result, {}, inverse};
}

Tensor group_norm(Builder& b, const Tensor& x, const Expr& groups, const Tensor& scale, const Tensor& bias,
                  double epsilon) {
  require_min_rank(x, 2, "the input");
  const Expr& channels = x.shape[1];
  require_shape(b, scale, {channels}, "the scale");
  require_shape(b, bias, {channels}, "the bias");
  if (groups != channels) {
    b.check(gt(groups, 0) & eq(floor_mod(channels, groups), 0), "{} channels do not divide into {} groups",
            {channels, groups});
  }
  const Shape split{groups, groups == channels ? 1 : floor_div(channels, groups)};
  const Tensor grouped = reshape(b, x, joined(inserted(split, 0, x.shape[0]), sublist(x.shape, 2)));
  const Shape per_channel = joined(split, Shape(x.rank() - 2, 1));
  const Normalized normal = layer_norm(b, grouped, axis_range(2, grouped.rank()), reshape(b, scale, per_channel),
                                       reshape(b, bias, per_channel), epsilon);
  return reshape(b, normal.result, x.shape);
}

Tensor batch_norm(Builder& b, const Tensor& x, const Moments& statistics, const Tensor& scale, const Tensor& bias,
                  double epsilon) {
  require_float(x, "the input");
  require_min_rank(x, scale.rank() + 1, "the input");
  const int end = scale.rank() + 1;
  require_shape(b, scale, sublist(x.shape, 1, end), "the scale");
  require_shape(b, bias, scale.shape, "the bias");
  require_shape(b, statistics.mean, scale.shape, "the mean");
  require_shape(b, statistics.variance, scale.shape, "the variance");

  const DType type = compute_type(x.type);
  const Tensor factor = b.map(scale.shape, [&](const Position& c) {
    return cast(type, scale.at(c)) / sqrt(cast(type, statistics.variance.at(c)) + constant(type, epsilon));
  });
  const Tensor shift = b.map(scale.shape, [&](const Position& c) {
    return cast(type, bias.at(c)) - cast(type, statistics.mean.at(c)) * factor.at(c);
  });
  return b.map(x.shape, [&](const Position& p) {
    const Position c = sublist(p, 1, end);
    return cast(x.type, widen(x.at(p)) * factor.at(c) + shift.at(c));
  });
}

Tensor lp_normalize(Builder& b, const Tensor& x, int axis, int64_t p) {
  require_float(x, "the input");
  if (p != 1 && p != 2) user_error("p must be 1 or 2, not {}", p);
  const Tensor wide = widen(b, x);
  return binary(b, wide, reduce(b, p == 1 ? Reducer::L1 : Reducer::L2, wide, {axis}, true),
                [&](const Expr& e, const Expr& norm) { return cast(x.type, select(eq(norm, 0), norm, e / norm)); });
}

Tensor local_response_norm(Builder& b, const Tensor& x, int64_t size, double bias, double alpha, double beta) {
  require_float(x, "the input");
  require_min_rank(x, 2, "the input");
  if (size < 1 || size > INT32_MAX) user_error("a size of {} is out of range", size);
  const Tensor sums = b.reduce(ScalarOp::Add, x.shape, {size}, [&](const Position& p, const Position& k) {
    const Expr channel = p[1] + k[0] - (size - 1) / 2;
    const Expr element = widen(x.at(replaced(p, 1, channel), in_range(channel, x.shape[1])));
    return element * element;
  });
  return b.map(x.shape, [&](const Position& p) {
    const Expr sum = sums.at(p);
    return cast(x.type, widen(x.at(p)) * math::pow(like(sum, bias) + like(sum, alpha) * sum, like(sum, -beta)));
  });
}

}  // namespace isorun::compiler::ops
