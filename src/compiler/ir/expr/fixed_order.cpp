#include "compiler/ir/expr/fixed_order.h"

#include <algorithm>

namespace isorun::compiler {

bool is_order_sensitive(const Exprs& combiner) {
  const auto is_exact = [](const Expr& step) {
    using enum ScalarOp;
    const auto is_parameter = [](const Expr& e) { return e.kind() == ExprKind::Variable; };
    if (step.kind() != ExprKind::Scalar || !std::ranges::all_of(step.operands(), is_parameter)) return false;
    if (step.is(Add) || step.is(Mul)) return !is_float(step.type());
    return step.is(Min) || step.is(Max) || step.is(And) || step.is(Or) || step.is(Xor);
  };
  return !std::ranges::all_of(combiner, is_exact);
}

}  // namespace isorun::compiler
