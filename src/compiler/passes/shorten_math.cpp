#include <cmath>

#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

/// `call` with `erf` in place of the library's, if it is that function of an F32.
Expr replace_erf(const Expr& call, Expr (*erf)(const Expr&)) {
  if (call.id() != static_cast<int64_t>(MathFunction::Erf) || call.type() != DType::F32) return call;
  // GELU divides by the root of two, which would take as long as all the rest.
  const Expr& x = call.operand(0);
  const Expr reciprocal =
      x.is(ScalarOp::Div) && x.operand(1).is_constant() ? 1 / x.operand(1) : constant(DType::F32, 0);
  const bool is_ordinary = std::isnormal(static_cast<float>(to_double(DType::F32, reciprocal.bits())));
  return erf(is_ordinary ? x.operand(0) * reciprocal : x);
}

Expr with_native_math(const Expr& e) {
  const Expr rest = transform(e, ExprKind::Scalar, [](const Expr& part) {
    const Expr exponent = math::logistic_exponent(part);
    return exponent.defined() ? math::native_logistic(part.operand(0), exponent) : part;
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

void use_native_math(Function& function) {
  change_maps(function, [](const Expr& e) { return is_half(e.type()) ? with_native_math(e) : e; });
}

}  // namespace isorun::compiler::passes
