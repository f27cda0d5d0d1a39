#include <cmath>
#include <numbers>

#include "compiler/import/aten/pointwise.h"
#include "compiler/import/aten/registry.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/activation.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/special_functions.h"

namespace isorun::compiler::import::aten {
namespace {

using ops::like;

/// What a function needs of the type of its result.
enum class Domain : uint8_t { Any, Floats, NoFloats };

void require_domain(DType type, Domain domain) {
  if (domain != Domain::Any && is_float(type) != (domain == Domain::Floats))
    user_error("it cannot give {}", to_string(type));
}

Lower of_one(Domain domain, Expr (*function)(const Expr&)) {
  return [=](Context& c) {
    require_domain(c.type(), domain);
    return compute(c, {"self"}, [&](const Exprs& e) { return function(e[0]); });
  };
}

Lower of_two(Domain domain, Expr (*function)(const Expr&, const Expr&)) {
  return [=](Context& c) {
    require_domain(c.type(), domain);
    return compute(c, {"self", "other"}, [&](const Exprs& e) { return function(e[0], e[1]); });
  };
}

/// Integers stay as they are.
Lower rounding(Expr (*function)(const Expr&)) {
  return [=](Context& c) {
    return compute(c, {"self"}, [&](const Exprs& e) { return is_float(e[0].type()) ? function(e[0]) : e[0]; });
  };
}

Lower comparison(Expr (*function)(const Expr&, const Expr&)) {
  return [=](Context& c) {
    const DType type = promoted_type(c, {"self", "other"});
    const auto rounded = [&](const Expr& e) { return is_float(type) ? cast(type, e) : e; };
    return compute_in(type, c, {"self", "other"},
                      [&](const Exprs& e) { return function(rounded(e[0]), rounded(e[1])); });
  };
}

Lower logical(ScalarOp op) {
  return [=](Context& c) {
    return map_elements(c, {"self", "other"}, [&](const Exprs& e) {
      return scalar_op(op, {cast(DType::Bool, e[0]), cast(DType::Bool, e[1])});
    });
  };
}

Lower float_test(Expr (*function)(const Expr&), bool for_integers) {
  return [=](Context& c) {
    return map_elements(c, {"self"},
                        [&](const Exprs& e) { return is_float(e[0].type()) ? function(e[0]) : boolean(for_integers); });
  };
}

Expr times_argument(Context& c, std::string_view name, const Expr& x) {
  return c.has(name) ? x * c.scalar(name, x.type()) : x;
}

Lower sum_with(ScalarOp op, std::string_view first, std::string_view second) {
  return [=](Context& c) {
    return compute(c, {first, second},
                   [&](const Exprs& e) { return scalar_op(op, {e[0], times_argument(c, "alpha", e[1])}); });
  };
}

/// As Python's, which goes by the remainder, so that a quotient that rounds up to a whole number does not count.
Expr floor_quotient(const Expr& x, const Expr& y) {
  if (!is_float(x.type())) return floor_div(x, y);
  const Expr whole = round_even((x - ops::floor_remainder(x, y)) / y);
  return select(eq(y, 0), x / y, select(math::is_inf(y), select(lt(x * ops::sign(y), 0), like(x, -1), x / y), whole));
}

void check_integer_divisor(Context& c) {
  if (is_integer(c.type())) ops::check_divisor(c.b, c.tensor("other"));
}

Results divide(Context& c, std::string_view mode) {
  check_integer_divisor(c);
  return compute(c, {"self", "other"}, [&](const Exprs& e) {
    if (mode == "floor") return floor_quotient(e[0], e[1]);
    return mode == "trunc" && is_float(e[0].type()) ? math::trunc(e[0] / e[1]) : e[0] / e[1];
  });
}

Lower remainder(Expr (*function)(const Expr&, const Expr&)) {
  return [=](Context& c) {
    check_integer_divisor(c);
    return of_two(Domain::Any, function)(c);
  };
}

Results power(Context& c) {
  const Expr exponent = c.value("exponent").number;
  return compute(c, {"self", "exponent"}, [&](const Exprs& e) {
    const auto is = [&](double value) {
      return exponent.defined() && is_float(e[0].type()) && e[1] == like(e[1], value);
    };
    return is(0.5) ? sqrt(e[0]) : is(-0.5) ? 1 / sqrt(e[0]) : ops::power(e[0], e[1]);
  });
}

Results clamp_between(Context& c) {
  if (c.has("min") && c.has("max")) {
    return compute(c, {"self", "min", "max"}, [](const Exprs& e) { return clamp(e[0], e[1], e[2]); });
  }
  if (c.has("min")) return compute(c, {"self", "min"}, [](const Exprs& e) { return max(e[0], e[1]); });
  return compute(c, {"self", "max"}, [](const Exprs& e) { return min(e[0], e[1]); });
}

Lower choice(std::string_view condition, std::string_view then, std::string_view otherwise) {
  return [=](Context& c) {
    return map_elements(c, {condition, then, otherwise}, [&](const Exprs& e) {
      return select(cast(DType::Bool, e[0]), convert_element(c.type(), e[1]), convert_element(c.type(), e[2]));
    });
  };
}

Results round_to_decimals(Context& c) {
  const double decimals = c.real("decimals");
  return compute(c, {"self"}, [&](const Exprs& e) {
    if (!is_float(e[0].type())) return e[0];
    const Expr scale = like(e[0], std::pow(10.0, std::abs(decimals)));
    return decimals < 0 ? round_even(e[0] / scale) * scale : round_even(e[0] * scale) / scale;
  });
}

Results replace_special_values(Context& c) {
  c.ignore("nan posinf neginf");
  return map_elements(c, {"self"}, [&](const Exprs& e) {
    const DType type = e[0].type();
    if (!is_float(type)) return e[0];
    const double most = to_double(type, highest_value(type) - 1);
    const Expr finite = select(gt(e[0], 0), c.scalar("posinf", type, most), c.scalar("neginf", type, -most));
    return select(math::is_nan(e[0]), c.scalar("nan", type, 0), select(math::is_inf(e[0]), finite, e[0]));
  });
}

Results interpolate_between(Context& c) {
  return compute(c, {"self", "end", "weight"}, [](const Exprs& e) {
    const Expr step = e[1] - e[0];
    return select(lt(abs(e[2]), like(e[2], 0.5)), e[0] + e[2] * step, e[1] - step * (1 - e[2]));
  });
}

Lower add_combined(ScalarOp op) {
  return [=](Context& c) {
    return compute(c, {"self", "tensor1", "tensor2"},
                   [&](const Exprs& e) { return e[0] + scalar_op(op, {times_argument(c, "value", e[1]), e[2]}); });
  };
}

void add_functions_of_one(Registry& registry) {
  using enum Domain;
  const std::pair<std::string_view, Expr (*)(const Expr&)> functions[] = {
      {"acos", math::acos},
      {"acosh", math::acosh},
      {"asin", math::asin},
      {"asinh", math::asinh},
      {"atan", math::atan},
      {"atanh", math::atanh},
      {"cos", math::cos},
      {"cosh", math::cosh},
      {"digamma", ops::digamma},
      {"erf special_erf", math::erf},
      {"erfc special_erfc", math::erfc},
      {"erfinv", ops::inverse_erf},
      {"exp", math::exp},
      {"exp2", [](const Expr& x) { return math::pow(like(x, 2), x); }},
      {"expm1", math::expm1},
      {"frac", [](const Expr& x) { return x - math::trunc(x); }},
      {"lgamma", ops::log_gamma},
      {"log", math::log},
      {"log10", [](const Expr& x) { return math::log(x) / like(x, std::numbers::ln10); }},
      {"log1p", math::log1p},
      {"log2", [](const Expr& x) { return math::log(x) / like(x, std::numbers::ln2); }},
      {"reciprocal", [](const Expr& x) { return 1 / x; }},
      {"rsqrt", [](const Expr& x) { return 1 / sqrt(x); }},
      {"sigmoid special_expit", math::sigmoid},
      {"sin", math::sin},
      {"sinh", math::sinh},
      {"sqrt", sqrt},
      {"tan", math::tan},
      {"tanh", math::tanh}};
  for (const auto& [names, function] : functions) registry.add(names, of_one(Floats, function));
  registry.add("abs", of_one(Any, abs));
  registry.add("neg", of_one(Any, [](const Expr& x) { return -x; }));
  registry.add("square", of_one(Any, [](const Expr& x) { return x * x; }));
  registry.add("sign sgn", of_one(Any, [](const Expr& x) { return select(eq(x, x), ops::sign(x), like(x, 0)); }));
  registry.add("ceil", rounding(math::ceil));
  registry.add("floor", rounding(floor));
  registry.add("round", rounding(round_even));
  registry.add("trunc", rounding(math::trunc));
  registry.add("round.decimals", round_to_decimals);
  registry.add("isnan", float_test(math::is_nan, false));
  registry.add("isinf", float_test(math::is_inf, false));
  registry.add("isfinite", float_test([](const Expr& x) { return !(math::is_nan(x) | math::is_inf(x)); }, true));
  registry.add("isneginf", float_test([](const Expr& x) { return eq(x, like(x, -INFINITY)); }, false));
  registry.add("isposinf", float_test([](const Expr& x) { return eq(x, like(x, INFINITY)); }, false));
  registry.add("nan_to_num", replace_special_values);
  registry.add("logical_not", [](Context& c) {
    return map_elements(c, {"self"}, [](const Exprs& e) { return !cast(DType::Bool, e[0]); });
  });
  registry.add("bitwise_not", [](Context& c) {
    require_domain(c.type(), NoFloats);
    return compute(c, {"self"}, [&](const Exprs& e) { return e[0] ^ (c.type() == DType::Bool ? 1 : -1); });
  });
}

void add_functions_of_two(Registry& registry) {
  using enum Domain;
  registry.add("add.Tensor,Scalar", sum_with(ScalarOp::Add, "self", "other"));
  registry.add("sub.Tensor,Scalar", sum_with(ScalarOp::Sub, "self", "other"));
  registry.add("rsub.Tensor,Scalar", sum_with(ScalarOp::Sub, "other", "self"));
  registry.add("mul.Tensor,Scalar multiply.Tensor,Scalar", of_two(Any, operator*));
  registry.add("div.Tensor,Scalar,Tensor_mode,Scalar_mode true_divide.Tensor,Scalar",
               [](Context& c) { return divide(c, c.text("rounding_mode")); });
  registry.add("floor_divide.default,Scalar", [](Context& c) { return divide(c, "floor"); });
  registry.add("fmod.Tensor,Scalar", remainder(ops::truncated_remainder));
  registry.add("remainder.Tensor,Scalar,Scalar_Tensor", remainder(ops::floor_remainder));
  registry.add("pow.Tensor_Tensor,Tensor_Scalar,Scalar", power);
  registry.add("atan2", of_two(Floats, math::atan2));
  registry.add("copysign.Tensor,Scalar", of_two(Floats, math::copysign));
  registry.add("fmax", of_two(Any, [](const Expr& x, const Expr& y) { return select(ne(y, y) | gt(x, y), x, y); }));
  registry.add("fmin", of_two(Any, [](const Expr& x, const Expr& y) { return select(ne(y, y) | lt(x, y), x, y); }));
  registry.add("hypot", of_two(Floats, hypotenuse));
  registry.add("maximum max.other", of_two(Any, max));
  registry.add("minimum min.other", of_two(Any, min));
  registry.add("eq.Tensor,Scalar", comparison(eq));
  registry.add("ne.Tensor,Scalar", comparison(ne));
  registry.add("lt.Tensor,Scalar", comparison(lt));
  registry.add("le.Tensor,Scalar", comparison(le));
  registry.add("gt.Tensor,Scalar", comparison(gt));
  registry.add("ge.Tensor,Scalar", comparison(ge));
  registry.add("logical_and", logical(ScalarOp::And));
  registry.add("logical_or", logical(ScalarOp::Or));
  registry.add("logical_xor", logical(ScalarOp::Xor));
  registry.add("bitwise_and.Tensor,Scalar __and__.Tensor,Scalar", of_two(NoFloats, operator&));
  registry.add("bitwise_or.Tensor,Scalar __or__.Tensor,Scalar", of_two(NoFloats, operator|));
  registry.add("bitwise_xor.Tensor,Scalar __xor__.Tensor,Scalar", of_two(NoFloats, operator^));
  registry.add("bitwise_left_shift.Tensor,Tensor_Scalar __lshift__.Tensor,Scalar", of_two(NoFloats, operator<<));
  registry.add("bitwise_right_shift.Tensor,Tensor_Scalar __rshift__.Tensor,Scalar", of_two(NoFloats, operator>>));
}

}  // namespace

void add_arithmetic_operators(Registry& registry) {
  add_functions_of_one(registry);
  add_functions_of_two(registry);
  registry.add("clamp.default,Tensor clip.default,Tensor clamp_min.default,Tensor clamp_max.default,Tensor",
               clamp_between);
  registry.add("where.self,Scalar,ScalarSelf,ScalarOther", choice("condition", "self", "other"));
  registry.add("masked_fill.Scalar,Tensor", choice("mask", "value", "self"));
  registry.add("lerp.Scalar,Tensor", interpolate_between);
  registry.add("addcmul", add_combined(ScalarOp::Mul));
  registry.add("addcdiv", add_combined(ScalarOp::Div));
}

}  // namespace isorun::compiler::import::aten
