#include "compiler/import/onnx/registry.h"
#include "compiler/ops/activation.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::onnx {
namespace {

using Require = void (*)(const Tensor&, std::string_view);

void require_anything(const Tensor&, std::string_view) {}

void require_bool(const Tensor& x, std::string_view what) { ops::require_type(x, DType::Bool, what); }

/// `y` with dimensions of size 1 added, so that it lines up with `x` from `axis` on.
Tensor aligned(Builder& b, const Tensor& x, const Tensor& y, int axis) {
  return ops::reshape(b, y, ops::joined(y.shape, Shape(std::max(x.rank() - axis - y.rank(), 0), 1)));
}

/// Before opset 7, an attribute says where the second operand lines up.
Tensor second_operand(NodeContext& node) {
  if (node.opset() >= 7) return node.input(1);
  if (const bool has_axis = node.has("axis"); !node.flag("broadcast") || !has_axis) return node.input(1);
  return aligned(node.builder, node.input(0), node.input(1), node.axis("axis", 0, node.input(0).rank()));
}

template <Expr (*kFunction)(const Expr&), Require kRequire = ops::require_number>
Outputs unary(NodeContext& node) {
  kRequire(node.input(0), "the input");
  return ops::unary(node.builder, node.input(0), [](const Expr& x) { return kFunction(x); });
}

Outputs apply(NodeContext& node, Require require, Expr (*function)(const Expr&, const Expr&)) {
  require(node.input(0), "the inputs");
  return ops::binary(node.builder, node.input(0), second_operand(node), function);
}

template <Expr (*kFunction)(const Expr&, const Expr&), Require kRequire = ops::require_number>
Outputs binary(NodeContext& node) {
  return apply(node, kRequire, kFunction);
}

/// PyTorch exports atan2(y, x) as Atan(y / x) and a correction for the quadrant, though its own is 0 where both are.
Expr slope(const Expr& y, const Expr& x) { return select(eq(y, 0) & eq(x, 0), y, y / x); }

Outputs divide(NodeContext& node) {
  ops::check_divisor(node.builder, node.input(1));
  return node.node().destiny == Destiny::Atan ? binary<slope>(node) : binary<(operator/)>(node);
}

Outputs equal(NodeContext& node) {
  if (node.has_text_input()) return ops::text_equal(node.builder, node.text_input(0), node.text_input(1));
  return binary<eq, require_anything>(node);
}

Expr complement(const Expr& x) { return x ^ int_constant(x.type(), -1); }

template <ScalarOp kOp, bool kAverages = false>
Outputs variadic(NodeContext& node) {
  const Tensors operands = node.inputs();
  ops::require_number(operands[0], "the inputs");
  ops::require_same_type(operands);
  return ops::fold_operands(node.builder, kOp, operands, [&](const Expr& total) {
    return cast(operands[0].type, kAverages ? total / operands.size() : total);
  });
}

Outputs pow(NodeContext& node) {
  const Tensor& base = node.input(0);
  const Tensor exponent = second_operand(node);
  ops::require_number(base, "the base");
  ops::require_number(exponent, "the exponent");
  // A constant exponent has to be seen as one to become multiplications.
  const bool is_single = exponent.elements().as_int() == 1;
  const Expr single = is_single ? ops::only_element(node.builder, exponent, "the exponent") : Expr();
  return ops::elementwise(node.builder, {base, exponent},
                          [&](const Exprs& e) { return ops::power(e[0], is_single ? single : e[1]); });
}

Outputs mod(NodeContext& node) {
  ops::check_divisor(node.builder, node.input(1));
  return apply(node, ops::require_number, node.flag("fmod") ? ops::truncated_remainder : ops::floor_remainder);
}

Outputs bit_shift(NodeContext& node) {
  using Shift = Expr (*)(const Expr&, const Expr&);
  if (!node.has("direction")) user_error("attribute \"direction\" is missing");
  return apply(node, ops::require_integer, node.choice<Shift>("direction", {{"LEFT", &compiler::operator<<}, {"RIGHT", &compiler::operator>>}}));
}

Outputs prelu(NodeContext& node) {
  const Tensor& x = node.input(0);
  ops::require_number(x, "the input");
  // Before opset 7 a list of slopes is for the channels.
  const bool by_channel = node.opset() < 7 && node.input(1).rank() == 1;
  const Tensor slope = by_channel ? aligned(node.builder, x, node.input(1), 1) : node.input(1);
  return ops::binary(node.builder, x, slope, &ops::leaky_relu);
}

Outputs clip(NodeContext& node) {
  const Tensor& x = node.input(0);
  ops::require_number(x, "the input");
  ops::require_same_type({x, node.optional_input(1), node.optional_input(2)});
  const auto bound = [&](size_t input, std::string_view attribute) {
    if (node.has_input(input)) return node.scalar(input);
    return node.has(attribute) ? constant(x.type, node.real(attribute)) : Expr();
  };
  const Expr low = bound(1, "min");
  const Expr high = bound(2, "max");
  return ops::unary_widened(node.builder, x, [&](Expr e) {
    if (low.defined()) e = max(e, ops::widen(low));
    return high.defined() ? min(e, ops::widen(high)) : e;
  });
}

Outputs where(NodeContext& node) {
  require_bool(node.input(0), "the condition");
  ops::require_same_type({node.input(1), node.input(2)});
  return ops::elementwise(node.builder, {node.input(0), node.input(1), node.input(2)},
                          [&](const Exprs& e) { return select(e[0], e[1], e[2]); });
}

}  // namespace

void add_arithmetic_operators(Registry& registry) {
  registry.add("Add", 1, binary<(operator+)>);
  registry.add("Sub", 1, binary<(operator-)>);
  registry.add("Mul", 1, binary<(operator*)>);
  registry.add("Div", 1, divide);
  registry.add("Mod", 10, mod);
  registry.add("Pow", 1, pow);
  registry.add("Neg", 1, unary<(operator-)>);
  registry.add("Abs", 1, unary<compiler::abs>);
  registry.add("Sign", 9, unary<ops::sign>);
  registry.add("Relu", 1, unary<ops::relu>);
  registry.add("PRelu", 1, prelu);
  registry.add("Clip", 1, clip);
  registry.add("Sum", 1, variadic<ScalarOp::Add>);
  registry.add("Mean", 1, variadic<ScalarOp::Add, true>);
  registry.add("Min", 1, variadic<ScalarOp::Min>);
  registry.add("Max", 1, variadic<ScalarOp::Max>);

  registry.add("Equal", 1, equal);
  registry.add("Less", 1, binary<lt>);
  registry.add("LessOrEqual", 12, binary<le>);
  registry.add("Greater", 1, binary<gt>);
  registry.add("GreaterOrEqual", 12, binary<ge>);
  registry.add("Where", 9, where);

  registry.add("Not", 1, unary<(operator!), require_bool>);
  registry.add("And", 1, binary<(operator&), require_bool>);
  registry.add("Or", 1, binary<(operator|), require_bool>);
  registry.add("Xor", 1, binary<(operator^), require_bool>);
  registry.add("BitwiseNot", 18, unary<complement, ops::require_integer>);
  registry.add("BitwiseAnd", 18, binary<(operator&), ops::require_integer>);
  registry.add("BitwiseOr", 18, binary<(operator|), ops::require_integer>);
  registry.add("BitwiseXor", 18, binary<(operator^), ops::require_integer>);
  registry.add("BitShift", 11, bit_shift);
}

}  // namespace isorun::compiler::import::onnx
