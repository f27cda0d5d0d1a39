#include "compiler/ops/activation.h"
#include "compiler/import/onnx/registry.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::onnx {
namespace {

using ops::like;

Outputs on_floats(NodeContext& node, FunctionRef<Expr(const Expr&)> function) {
  ops::require_float(node.input(0), "the input");
  return ops::unary_widened(node.builder, node.input(0), function);
}

template <Expr (*kFunction)(const Expr&)>
Outputs float_function(NodeContext& node) {
  return on_floats(node, [](const Expr& x) { return kFunction(x); });
}

/// For functions with one parameter, "alpha", whose default is 1.
template <Expr (*kFunction)(const Expr&, double)>
Outputs with_alpha(NodeContext& node) {
  return on_floats(node, [&](const Expr& x) { return kFunction(x, node.real("alpha", 1)); });
}

Expr reciprocal(const Expr& x) { return 1 / x; }

Outputs leaky_relu(NodeContext& node) {
  return on_floats(node, [&](const Expr& x) { return ops::leaky_relu(x, like(x, node.real("alpha", 0.01f))); });
}

Outputs selu(NodeContext& node) {
  const double alpha = node.real("alpha", 1.67326319f);
  const double gamma = node.real("gamma", 1.05070102f);
  return on_floats(node, [&](const Expr& x) { return like(x, gamma) * ops::elu(x, alpha); });
}

Outputs hard_sigmoid(NodeContext& node) {
  return on_floats(
      node, [&](const Expr& x) { return ops::hard_sigmoid(x, node.real("alpha", 0.2f), node.real("beta", 0.5f)); });
}

Expr chosen_gelu(const NodeContext& node, const Expr& x) {
  return node.choice<bool>("approximate", {{"none", false}, {"tanh", true}}) ? ops::gelu_tanh(x) : ops::gelu(x);
}

Expr chosen_swish(const NodeContext& node, const Expr& x) { return ops::swish(x, node.real("alpha", 1)); }

Outputs gelu(NodeContext& node) {
  return on_floats(node, [&](const Expr& x) { return chosen_gelu(node, x); });
}

template <Expr (*kGate)(const NodeContext&, const Expr&)>
Outputs gated_unit(NodeContext& node) {
  ops::require_float(node.input(0), "the gate");
  ops::require_shape(node.builder, node.input(1), node.input(0).shape, "the value");
  return ops::binary(node.builder, node.input(0), node.input(1), [&](const Expr& gate, const Expr& value) {
    return cast(gate.type(), kGate(node, ops::widen(gate)) * ops::widen(value));
  });
}

/// For the operators that are defined on floats, and take integers too.
Outputs through_floats(NodeContext& node, FunctionRef<Expr(const Expr&)> function) {
  const DType type = node.input(0).type;
  const DType wide = is_float(type) ? compute_type(type) : bit_width(type) > 16 ? DType::F64 : DType::F32;
  return ops::unary(node.builder, node.input(0), [&](const Expr& x) { return cast(type, function(cast(wide, x))); });
}

Outputs erf(NodeContext& node) {
  return through_floats(node, [](const Expr& x) { return math::erf(x); });
}

Outputs shrink(NodeContext& node) {
  return through_floats(node, [&](const Expr& x) {
    const Expr bias = like(x, node.real("bias", 0));
    const Expr limit = like(x, node.real("lambd", 0.5f));
    return select(lt(x, -limit), x + bias, select(gt(x, limit), x - bias, like(x, 0)));
  });
}

Outputs is_inf(NodeContext& node) {
  ops::require_float(node.input(0), "the input");
  return ops::unary(node.builder, node.input(0), [&](const Expr& element) {
    const Expr x = ops::widen(element);
    const Expr is_wanted =
        select(lt(x, 0), boolean(node.flag("detect_negative", true)), boolean(node.flag("detect_positive", true)));
    return math::is_inf(x) & is_wanted;
  });
}

Outputs is_nan(NodeContext& node) {
  ops::require_float(node.input(0), "the input");
  return ops::unary(node.builder, node.input(0), [](const Expr& x) { return math::is_nan(ops::widen(x)); });
}

}  // namespace

void add_activation_operators(Registry& registry) {
  registry.add("Exp", 1, float_function<math::exp>);
  registry.add("Expm1", 29, float_function<math::expm1>);
  registry.add("Log", 1, float_function<math::log>);
  registry.add("Log1p", 29, float_function<math::log1p>);
  registry.add("Sqrt", 1, float_function<compiler::sqrt>);
  registry.add("Reciprocal", 1, float_function<reciprocal>);
  registry.add("Floor", 1, float_function<compiler::floor>);
  registry.add("Ceil", 1, float_function<math::ceil>);
  registry.add("Round", 11, float_function<round_even>);
  registry.add("Sin", 7, float_function<math::sin>);
  registry.add("Cos", 7, float_function<math::cos>);
  registry.add("Tan", 7, float_function<math::tan>);
  registry.add("Asin", 7, float_function<math::asin>);
  registry.add("Acos", 7, float_function<math::acos>);
  registry.add("Atan", 7, float_function<math::atan>);
  registry.add("Sinh", 9, float_function<math::sinh>);
  registry.add("Cosh", 9, float_function<math::cosh>);
  registry.add("Tanh", 1, float_function<math::tanh>);
  registry.add("Asinh", 9, float_function<math::asinh>);
  registry.add("Acosh", 9, float_function<math::acosh>);
  registry.add("Atanh", 9, float_function<math::atanh>);
  registry.add("Erf", 9, erf);
  registry.add("IsInf", 10, is_inf);
  registry.add("IsNaN", 9, is_nan);

  registry.add("Sigmoid", 1, float_function<math::sigmoid>);
  registry.add("HardSigmoid", 1, hard_sigmoid);
  registry.add("HardSwish", 14, float_function<ops::hard_swish>);
  registry.add("Softplus", 1, float_function<ops::softplus>);
  registry.add("Softsign", 1, float_function<ops::softsign>);
  registry.add("Mish", 18, float_function<ops::mish>);
  registry.add("Elu", 1, with_alpha<ops::elu>);
  registry.add("Celu", 12, with_alpha<ops::celu>);
  registry.add("Swish", 24, with_alpha<ops::swish>);
  registry.add("ThresholdedRelu", 1, with_alpha<ops::thresholded_relu>);
  registry.add("LeakyRelu", 1, leaky_relu);
  registry.add("Selu", 1, selu);
  registry.add("Gelu", 20, gelu);
  registry.add("GeGLU", 29, gated_unit<chosen_gelu>);
  registry.add("SwiGLU", 28, gated_unit<chosen_swish>);
  registry.add("Shrink", 9, shrink);
}

}  // namespace isorun::compiler::import::onnx
