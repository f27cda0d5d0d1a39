#include "compiler/import/stablehlo/registry.h"
#include "compiler/ir/math/floats.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/activation.h"
#include "compiler/ops/bits.h"
#include "compiler/ops/conversion.h"
#include "compiler/ops/special_functions.h"

namespace isorun::compiler::import::stablehlo {
namespace {

using Arg = const Expr&;
using enum Takes;

// The specification leaves division by zero open. These give what XLA does.

Expr divide(Arg x, Arg y) { return is_float(x.type()) ? x / y : select(eq(y, 0), int_constant(x.type(), -1), x / y); }

Expr remainder(Arg x, Arg y) {
  const Expr rest = ops::truncated_remainder(x, y);
  return is_float(x.type()) ? rest : select(eq(y, 0), x, rest);
}

Expr compare(const Operation& op, Exprs e) {
  require_elements(e, Any);
  if (is_float(e[0].type()) && op.attributes.text_at("compare_type", "") == "TOTALORDER") {
    for (Expr& element : e) element = ops::total_order_key(element);
  }
  constexpr std::pair<std::string_view, Expr (*)(Arg, Arg)> kDirections[] = {{"EQ", eq}, {"NE", ne}, {"LT", lt},
                                                                             {"LE", le}, {"GT", gt}, {"GE", ge}};
  const std::string direction = op.attributes.text_at("comparison_direction");
  for (const auto& [name, function] : kDirections) {
    if (name == direction) return function(e[0], e[1]);
  }
  user_error("{} is not a comparison", direction);
}

Expr select_element(const Operation&, const Exprs& e) {
  if (e[0].type() != DType::Bool) user_error("the predicate must hold bool, not {}", to_string(e[0].type()));
  require_elements({e[1], e[2]}, Any);
  return select(e[0], e[1], e[2]);
}

Expr constant_like(const Operation& op, const Exprs& e) {
  const DType type = e[0].type();
  return is_float(type) ? constant(type, op.attributes.real_at("value"))
                        : int_constant(type, op.attributes.integer_at("value"));
}

Results bitcast_convert(Context& c) {
  if (c.operands.size() != 1 || !c.operands[0].scalar.defined()) {
    return ops::reinterpret_elements(c.b, c.input(0), c.result_type());
  }
  Value result;
  result.scalar = ops::reinterpret(c.result_type(), c.operands[0].scalar);
  return Values{result};
}

void add_basic(Registry& registry) {
  registry.add_binary("add", Any, [](Arg x, Arg y) { return x + y; });
  registry.add_binary("subtract", Numbers, [](Arg x, Arg y) { return x - y; });
  registry.add_binary("multiply", Any, [](Arg x, Arg y) { return x * y; });
  registry.add_binary("divide", Numbers, divide);
  registry.add_binary("remainder", Numbers, remainder);
  registry.add_binary("power", Numbers, ops::power);
  registry.add_binary("maximum", Any, max);
  registry.add_binary("minimum", Any, min);
  registry.add_unary("abs", Numbers, abs);
  registry.add_unary("negate", Numbers, [](Arg x) { return -x; });
  registry.add_unary("sign", Numbers, ops::sign);
  registry.add_unary("chlo.square", Numbers, [](Arg x) { return x * x; });
  registry.add_elementwise("compare", 2, compare);
  registry.add_elementwise("select", 3, select_element);
  registry.add_elementwise("clamp", 3, [](const Operation&, const Exprs& e) {
    require_elements(e, Any);
    return clamp(e[1], e[0], e[2]);
  });
  registry.add_elementwise("convert", 1, [](const Operation& op, const Exprs& e) {
    return cast(Context::tensor_result(op, 0).element, e[0]);
  });
  registry.add_elementwise("chlo.constant_like", 1, constant_like);
}

void add_bitwise(Registry& registry) {
  registry.add_binary("and", IntegersAndBool, [](Arg x, Arg y) { return x & y; });
  registry.add_binary("or", IntegersAndBool, [](Arg x, Arg y) { return x | y; });
  registry.add_binary("xor", IntegersAndBool, [](Arg x, Arg y) { return x ^ y; });
  registry.add_unary("not", IntegersAndBool, [](Arg x) { return x ^ int_constant(x.type(), -1); });
  registry.add_binary("shift_left", Integers, [](Arg x, Arg y) { return x << y; });
  registry.add_binary("shift_right_arithmetic", Integers, ops::shift_right_arithmetic);
  registry.add_binary("shift_right_logical", Integers, ops::shift_right_logical);
  registry.add_unary("popcnt", Integers, ops::count_ones);
  registry.add_unary("count_leading_zeros", Integers, ops::count_leading_zeros);
  registry.add("bitcast_convert", bitcast_convert);
  registry.add_elementwise("chlo.next_after", 2, [](const Operation&, const Exprs& e) {
    require_elements(e, Floats);
    return ops::next_after(e[0], e[1]);
  });
  registry.add_elementwise("reduce_precision", 1, [](const Operation& op, const Exprs& e) {
    require_elements(e, Floats);
    return ops::reduce_precision(e[0], op.attributes.integer_at("exponent_bits"),
                                 op.attributes.integer_at("mantissa_bits"));
  });
}

void add_functions_of_floats(Registry& registry) {
  constexpr std::pair<std::string_view, Expr (*)(Arg)> kUnary[] = {
      {"cbrt", ops::cube_root},
      {"ceil", math::ceil},
      {"cosine", math::cos},
      {"exponential", math::exp},
      {"exponential_minus_one", math::expm1},
      {"floor", floor},
      {"imag", [](Arg x) { return math::like(x, 0); }},
      {"is_finite", math::is_finite},
      {"log", math::log},
      {"log_plus_one", math::log1p},
      {"logistic", math::sigmoid},
      {"real", [](Arg x) { return x; }},
      {"round_nearest_afz", ops::round_away},
      {"round_nearest_even", round_even},
      {"rsqrt", [](Arg x) { return 1 / sqrt(x); }},
      {"sine", math::sin},
      {"sqrt", sqrt},
      {"tan", math::tan},
      {"tanh", math::tanh},
      {"chlo.atan", math::atan},
      {"chlo.bessel_i1e", ops::scaled_bessel_i1},
      {"chlo.digamma", ops::digamma},
      {"chlo.erf_inv", ops::inverse_erf},
      {"chlo.erfc", math::erfc},
      {"chlo.is_inf", math::is_inf},
      {"chlo.is_neg_inf", [](Arg x) { return eq(x, -math::infinity_like(x)); }},
      {"chlo.is_pos_inf", [](Arg x) { return eq(x, math::infinity_like(x)); }},
      {"chlo.lgamma", ops::log_gamma},
  };
  for (const auto& [name, function] : kUnary) registry.add_unary(name, Floats, function);
  // These reach a file as CHLO, as MHLO, or as MHLO in a custom call.
  constexpr std::pair<std::string_view, Expr (*)(Arg)> kAlsoInMhlo[] = {
      {"acos", math::acos},   {"acosh", math::acosh}, {"asin", math::asin},
      {"asinh", math::asinh}, {"atanh", math::atanh}, {"cosh", math::cosh},
      {"erf", math::erf},     {"sinh", math::sinh},   {"tan", math::tan}};
  for (const auto& [name, function] : kAlsoInMhlo) {
    for (const char* dialect : {"chlo", "mhlo", "@mhlo"})
      registry.add_unary(format("{}.{}", dialect, name), Floats, function);
  }
  registry.add_binary("atan2", Floats, math::atan2);
  registry.add_binary("chlo.polygamma", Floats, ops::polygamma);
  registry.add_binary("chlo.zeta", Floats, ops::hurwitz_zeta);
}

}  // namespace

void add_arithmetic_operators(Registry& registry) {
  add_basic(registry);
  add_bitwise(registry);
  add_functions_of_floats(registry);
}

}  // namespace isorun::compiler::import::stablehlo
