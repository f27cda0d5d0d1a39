// Element by element, of two operands or more.
#include <cmath>

#include "compiler/import/litert/quantized.h"
#include "compiler/import/litert/registry.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/activation.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::litert {
namespace {

using Binary = FunctionRef<Expr(const Expr&, const Expr&)>;

/// Of two numbers of one type, with the node's activation.
Tensor on_numbers(const NodeContext& node, Binary function) {
  ops::require_number(node.input(0), "each operand");
  return ops::binary(node.builder, node.input(0), node.input(1), [&](const Expr& x, const Expr& y) {
    return cast(x.type(), activated(function(ops::widen(x), ops::widen(y)), node.settings.activation));
  });
}

template <Expr (*kFunction)(const Expr&, const Expr&)>
Outputs numeric(NodeContext& node) {
  return on_numbers(node, [](const Expr& x, const Expr& y) { return kFunction(x, y); });
}

/// `function` takes the steps of both operands, and gives those of the output.
Tensor on_steps(const NodeContext& node, Binary function) {
  return ops::elementwise(node.builder, {node.input(0), node.input(1)}, [&](const Exprs& e) {
    const Expr steps = function(steps_of(e[0], node.input_affine(0)), steps_of(e[1], node.input_affine(1)));
    return stored_of(steps, node.output_affine(), node.settings.activation);
  });
}

/// Twice the larger of the operands' scales, over 2^`shift`: the scale that they are both brought to.
struct CommonScale {
  CommonScale(const NodeContext& node, int shift)
      : shift(shift),
        twice_larger(2 * std::max(node.input_affine(0).scale, node.input_affine(1).scale)),
        first(node.input_affine(0).scale / twice_larger),
        second(node.input_affine(1).scale / twice_larger) {}

  Expr combine(ScalarOp op, const Expr& x, const Expr& y) const {
    return scalar_op(op, {first(x << shift), second(y << shift)});
  }
  double scale() const { return std::ldexp(twice_larger, -shift); }

  int shift;
  double twice_larger;
  Multiplier first;
  Multiplier second;
};

/// How far right the 16-bit operand `i` is shifted to have the output's scale, if that takes a shift alone.
std::optional<int> shift_to_output(const NodeContext& node, size_t i) {
  const auto exponent = [](float scale) {
    const float power = std::log2(scale);
    return std::abs(power - std::round(power)) < 1e-3F ? std::optional(std::lround(power)) : std::nullopt;
  };
  const std::optional<int> from = exponent(node.input_affine(i).scale);
  const std::optional<int> to = exponent(node.output_affine().scale);
  if (!from || !to || !node.settings.prefers_shifts || node.input(i).type != DType::I16) return std::nullopt;
  return *to >= *from && *to - *from < 16 ? std::optional(*to - *from) : std::nullopt;
}

template <ScalarOp kOp>
Outputs add_or_subtract(NodeContext& node) {
  if (!node.is_quantized())
    return on_numbers(node, [](const Expr& x, const Expr& y) { return scalar_op(kOp, {x, y}); });
  const std::optional<int> first = shift_to_output(node, 0);
  const std::optional<int> second = shift_to_output(node, 1);
  if (first && second) {
    return on_steps(node, [&](const Expr& x, const Expr& y) {
      return scalar_op(kOp, {rounding_shift(x, i32(*first)), rounding_shift(y, i32(*second))});
    });
  }
  const CommonScale common(node, node.input(0).type == DType::I16 ? 15 : 20);
  const Multiplier to_output(common.scale() / node.output_affine().scale);
  return on_steps(node, [&](const Expr& x, const Expr& y) { return to_output(common.combine(kOp, x, y)); });
}

Outputs multiply(NodeContext& node) {
  if (!node.is_quantized()) return on_numbers(node, std::multiplies<Expr>());
  const Multiplier to_output(node.input_affine(0).scale * node.input_affine(1).scale / node.output_affine().scale);
  return on_steps(node, [&](const Expr& x, const Expr& y) { return to_output(x * y); });
}

Outputs squared_difference(NodeContext& node) {
  if (!node.is_quantized()) return on_numbers(node, [](const Expr& x, const Expr& y) { return (x - y) * (x - y); });
  const CommonScale common(node, node.input(0).type == DType::I16 ? 0 : 7);
  const Multiplier to_output(common.scale() * common.scale() / node.output_affine().scale);
  return on_steps(node, [&](const Expr& x, const Expr& y) {
    const Expr difference = common.combine(ScalarOp::Sub, x, y);
    return to_output(difference * difference);
  });
}

Outputs prelu(NodeContext& node) {
  if (!node.is_quantized()) return numeric<ops::leaky_relu>(node);
  const double scale = node.input_affine().scale;
  const Multiplier unchanged(scale / node.output_affine().scale);
  const Multiplier sloped(scale * node.input_affine(1).scale / node.output_affine().scale);
  return on_steps(node,
                  [&](const Expr& x, const Expr& slope) { return select(ge(x, 0), unchanged(x), sloped(x * slope)); });
}

template <Expr (*kCompare)(const Expr&, const Expr&), bool kTakesBool = false>
Outputs compare(NodeContext& node) {
  if (!kTakesBool) ops::require_number(node.input(0), "each operand");
  const auto comparable = [&](size_t i, const Expr& x) {
    if (!node.is_quantized(0) || !node.is_quantized(1)) return x;
    return Multiplier(node.input_affine(i).scale)(steps_of(x, node.input_affine(i)) << 8);
  };
  return ops::binary(node.builder, node.input(0), node.input(1),
                     [&](const Expr& x, const Expr& y) { return kCompare(comparable(0, x), comparable(1, y)); });
}

template <ScalarOp kOp>
Outputs logical(NodeContext& node) {
  ops::require_type(node.input(0), DType::Bool, "each operand");
  return ops::binary(node.builder, node.input(0), node.input(1),
                     [](const Expr& x, const Expr& y) { return scalar_op(kOp, {x, y}); });
}

Outputs bitwise_xor(NodeContext& node) {
  ops::require_integer(node.input(0), "each operand");
  return on_numbers(node, std::bit_xor<Expr>());
}

Outputs right_shift(NodeContext& node) {
  ops::require_integer(node.input(0), "each operand");
  return on_numbers(node, [](const Expr& x, const Expr& y) { return x >> clamp(y, 0, bit_width(x.type()) - 1); });
}

Outputs atan2(NodeContext& node) {
  ops::require_float(node.input(0), "each operand");
  return numeric<math::atan2>(node);
}

Expr floor_quotient(const Expr& x, const Expr& y) { return is_float(x.type()) ? floor(x / y) : floor_div(x, y); }

template <Expr (*kFunction)(const Expr&, const Expr&)>
Outputs division(NodeContext& node) {
  ops::check_divisor(node.builder, node.input(1));
  return numeric<kFunction>(node);
}

Outputs add_all(NodeContext& node) {
  ops::require_number(node.input(0), "each operand");
  Tensor sum = node.input(0);
  for (size_t i = 1; i < node.input_count(); ++i)
    sum = ops::binary(node.builder, sum, node.input(i), std::plus<Expr>());
  return sum;
}

Tensor choose_by(const NodeContext& node, const Tensor& condition) {
  ops::require_type(condition, DType::Bool, "the condition");
  ops::require_same_type({node.input(1), node.input(2)});
  return ops::elementwise(node.builder, {condition, node.input(1), node.input(2)},
                          [](const Exprs& e) { return select(e[0], e[1], e[2]); });
}

/// A list of conditions picks whole parts along the first dimension.
Outputs select_parts(NodeContext& node) {
  const Tensor& condition = node.input(0);
  if (condition.rank() != 1 || node.input(1).rank() <= 1) return choose_by(node, condition);
  const Shape column = ops::replaced(Shape(node.input(1).rank(), 1), 0, condition.shape[0]);
  return choose_by(node, node.builder.map(column, [&](const Position& p) { return condition.at({p[0]}); }));
}

}  // namespace

void add_arithmetic_operators(Registry& registry) {
  using enum Treatment;
  registry.add("ADD", Quantized, add_or_subtract<ScalarOp::Add>);
  registry.add("SUB", Quantized, add_or_subtract<ScalarOp::Sub>);
  registry.add("MUL", Quantized, multiply);
  registry.add("SQUARED_DIFFERENCE", Quantized, squared_difference);
  registry.add("PRELU", Quantized, prelu);
  registry.add("DIV", Real, division<(operator/)>);
  registry.add("POW", Real, numeric<ops::power>);
  registry.add("ATAN2", Real, atan2);
  registry.add("ADD_N", Real, add_all);
  registry.add("FLOOR_DIV", Stored, division<floor_quotient>);
  registry.add("FLOOR_MOD", Stored, division<ops::floor_remainder>);
  registry.add("MAXIMUM", Stored, numeric<max>);
  registry.add("MINIMUM", Stored, numeric<min>);
  registry.add("EQUAL", Quantized, compare<eq, true>);
  registry.add("NOT_EQUAL", Quantized, compare<ne, true>);
  registry.add("LESS", Quantized, compare<lt>);
  registry.add("LESS_EQUAL", Quantized, compare<le>);
  registry.add("GREATER", Quantized, compare<gt>);
  registry.add("GREATER_EQUAL", Quantized, compare<ge>);
  registry.add("LOGICAL_AND", Stored, logical<ScalarOp::And>);
  registry.add("LOGICAL_OR", Stored, logical<ScalarOp::Or>);
  registry.add("BITWISE_XOR", Stored, bitwise_xor);
  registry.add("RIGHT_SHIFT", Stored, right_shift);
  registry.add("SELECT", Opaque, select_parts);
  registry.add("SELECT_V2", Opaque, [](NodeContext& node) -> Outputs { return choose_by(node, node.input(0)); });
}

}  // namespace isorun::compiler::import::litert
