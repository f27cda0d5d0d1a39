#include <cmath>

#include "compiler/import/aten/pointwise.h"
#include "compiler/import/aten/registry.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/activation.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/normalization.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::aten {
namespace {

using ops::like;

/// `function` may read the node's settings.
Lower activation(Expr (*function)(Context&, const Expr&), bool takes_integers = false) {
  return [=](Context& c) {
    if (!takes_integers) ops::require_float(c.operand("self"), "the result");
    return compute(c, {"self"}, [&](const Exprs& e) { return function(c, e[0]); });
  };
}

Expr scaled_elu(const Expr& x, const Expr& alpha, const Expr& scale, const Expr& input_scale) {
  return select(gt(x, 0), x * scale, math::expm1(x * input_scale) * (alpha * scale));
}

Expr soft_plus(Context& c, const Expr& x) {
  const Expr beta = c.scalar("beta", x.type(), 1);
  return select(gt(x * beta, c.scalar("threshold", x.type(), 20)), x, ops::softplus(x * beta) / beta);
}

Results parametric_relu(Context& c) {
  const Tensor x = c.operand("self");
  ops::require_float(x, "the input");
  const Tensor given = c.operand("weight");
  const Expr count = given.elements();
  const Tensor slopes =
      ops::reshape(c.b, given, x.rank() < 2 ? Shape(x.rank(), count) : ops::inserted(Shape(x.rank() - 2, 1), 0, count));
  return ops::binary(c.b, x, slopes, [](const Expr& e, const Expr& slope) { return ops::leaky_relu(e, slope); });
}

Results gated_linear_unit(Context& c) {
  const Tensor x = c.operand("self");
  ops::require_float(x, "the input");
  const int axis = ops::normalize_axis(c.integer("dim", -1), x.rank());
  const Tensors halves = ops::split(c.b, x, axis, Exprs(2, floor_div(x.shape[axis], 2)));
  return ops::binary(c.b, halves[0], halves[1], [](const Expr& value, const Expr& gate) {
    return ops::widen(value) * math::sigmoid(ops::widen(gate));
  });
}

Lower along_axis(Tensor (*function)(Builder&, const Tensor&, const Exprs&)) {
  return [=](Context& c) {
    c.ignore("half_to_float");
    const Tensor x = convert_tensor(c.b, c.at_least_list("self"), c.type());
    return function(c.b, x, {c.axis("dim", x)});
  };
}

/// Gives zeros where every element is minus infinity.
Tensor safe_softmax(Builder& b, const Tensor& x, const Exprs& axes) {
  return ops::binary(b, ops::softmax(b, x, axes), x, [](const Expr& weight, const Expr& score) {
    return select(eq(score, like(score, -INFINITY)), like(weight, 0), weight);
  });
}

}  // namespace

void add_activation_operators(Registry& registry) {
  registry.add("relu", activation([](Context&, const Expr& x) { return ops::relu(x); }, true));
  registry.add("relu6", activation([](Context&, const Expr& x) { return clamp(x, 0, 6); }, true));
  registry.add("hardtanh", activation(
                               [](Context& c, const Expr& x) {
                                 return clamp(x, c.scalar("min_val", x.type(), -1), c.scalar("max_val", x.type(), 1));
                               },
                               true));
  registry.add("threshold", activation(
                                [](Context& c, const Expr& x) {
                                  return select(le(x, c.scalar("threshold", x.type())), c.scalar("value", x.type()), x);
                                },
                                true));
  registry.add("leaky_relu", activation([](Context& c, const Expr& x) {
                 return ops::leaky_relu(x, c.scalar("negative_slope", x.type(), 0.01));
               }));
  registry.add("gelu", activation([](Context& c, const Expr& x) {
                 return c.text("approximate") == "tanh" ? ops::gelu_tanh(x) : ops::gelu(x);
               }));
  registry.add("elu", activation([](Context& c, const Expr& x) {
                 return scaled_elu(x, c.scalar("alpha", x.type(), 1), c.scalar("scale", x.type(), 1),
                                   c.scalar("input_scale", x.type(), 1));
               }));
  registry.add("selu", activation([](Context&, const Expr& x) {
                 return scaled_elu(x, like(x, 1.6732632423543772), like(x, 1.0507009873554805), like(x, 1));
               }));
  registry.add("celu", activation([](Context& c, const Expr& x) {
                 const Expr alpha = c.scalar("alpha", x.type(), 1);
                 return scaled_elu(x, alpha, like(x, 1), 1 / alpha);
               }));
  registry.add("silu", activation([](Context&, const Expr& x) { return ops::swish(x); }));
  registry.add("mish", activation([](Context&, const Expr& x) { return ops::mish(x); }));
  registry.add("hardsigmoid", activation([](Context&, const Expr& x) { return ops::hard_sigmoid(x, 1.0 / 6, 0.5); }));
  registry.add("hardswish", activation([](Context&, const Expr& x) { return ops::hard_swish(x); }));
  registry.add("log_sigmoid", activation([](Context&, const Expr& x) { return -ops::softplus(-x); }));
  registry.add("softplus", activation(soft_plus));
  registry.add("prelu", parametric_relu);
  registry.add("glu", gated_linear_unit);
  registry.add("softmax.int _softmax", along_axis(ops::softmax));
  registry.add("log_softmax.int _log_softmax", along_axis(ops::log_softmax));
  registry.add("_safe_softmax", along_axis(safe_softmax));
}

}  // namespace isorun::compiler::import::aten
