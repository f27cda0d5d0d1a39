#include <cmath>

#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

bool is_call(const Expr& e, MathFunction function) {
  return e.kind() == ExprKind::Math && e.id() == static_cast<int64_t>(function) && e.type() == DType::F32;
}

/// `call` with `erf` in place of the library's, if it is that function of an F32.
Expr replace_erf(const Expr& call, Expr (*erf)(const Expr&)) {
  if (!is_call(call, MathFunction::Erf)) return call;
  // GELU divides by the root of two, which would take as long as all the rest.
  const Expr& x = call.operand(0);
  const Expr reciprocal =
      x.is(ScalarOp::Div) && x.operand(1).is_constant() ? 1 / x.operand(1) : constant(DType::F32, 0);
  const bool is_ordinary = std::isnormal(static_cast<float>(to_double(DType::F32, reciprocal.bits())));
  return erf(is_ordinary ? x.operand(0) * reciprocal : x);
}

/// `part` by `erf_plus_one`, if it is that sum.
Expr replace_erf_plus_one(const Expr& part, Expr (*erf_plus_one)(const Expr&)) {
  for (int place = 0; part.is(ScalarOp::Add) && place < 2; ++place) {
    if (is_call(part.operand(place), MathFunction::Erf) && part.operand(1 - place) == constant(DType::F32, 1))
      return replace_erf(part.operand(place), erf_plus_one);
  }
  return part;
}

/// The calls that have a native form, and whose result goes straight to 16 bits or is part of a softplus. Elsewhere a
/// later difference could lay their error bare.
Expr with_native_calls(const Expr& e) {
  const Expr rest = transform(e, ExprKind::Math, [](const Expr& call) {
    if (!is_call(call, MathFunction::Log1p) || !is_call(call.operand(0), MathFunction::Exp)) return call;
    const Expr& exponent = call.operand(0).operand(0);
    const bool is_small = exponent.is(ScalarOp::Neg) && exponent.operand(0).is(ScalarOp::Abs);
    return is_small ? math::native_log1p(math::native_exp(exponent)) : call;
  });
  return transform(rest, ExprKind::Scalar, [](const Expr& part) {
    if (!part.is(ScalarOp::Cast) || !is_half(part.type())) return part;
    const auto shortened = [](const Expr& call) {
      return is_call(call, MathFunction::Tanh) ? math::native_tanh(call.operand(0)) : call;
    };
    const Expr& value = part.operand(0);
    return cast(part.type(),
                value.is(ScalarOp::Mul) ? shortened(value.operand(0)) * shortened(value.operand(1)) : shortened(value));
  });
}

Expr with_native_math(const Expr& e) {
  const Expr rest = transform(with_native_calls(e), ExprKind::Scalar, [](const Expr& part) {
    const Expr exponent = math::logistic_exponent(part);
    return exponent.defined() ? math::native_logistic(part.operand(0), exponent)
                              : replace_erf_plus_one(part, math::native_erf_plus_one);
  });
  return transform(rest, ExprKind::Math, [](const Expr& call) { return replace_erf(call, math::native_erf); });
}

void change_maps(Function& function, FunctionRef<Expr(const Expr&)> change) {
  for_each_block(function.body, [&](Block& block) {
    for (Node& node : block.nodes) {
      if (auto* map = node.as<Map>()) map->element = change(map->element);
    }
  });
}

}  // namespace

void shorten_math(Function& function, DType type) {
  const auto shorten = [](const Expr& call) { return replace_erf(call, math::erf_for_half); };
  change_maps(function, [&](const Expr& e) { return e.type() == type ? transform(e, ExprKind::Math, shorten) : e; });
}

void shorten_gelus(Function& function) {
  const auto shorten = [](const Expr& part) { return replace_erf_plus_one(part, math::erf_plus_one); };
  change_maps(function,
              [&](const Expr& e) { return e.contains(ExprKind::Math) ? transform(e, ExprKind::Scalar, shorten) : e; });
}

void use_native_math(Function& function) {
  change_maps(function, [](const Expr& e) { return is_half(e.type()) ? with_native_math(e) : e; });
}

}  // namespace isorun::compiler::passes
