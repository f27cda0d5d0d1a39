#include "compiler/ops/control_flow.h"

namespace isorun::compiler::ops {

Expr read_condition(Builder& b, const Tensor& x) {
  require_type(x, DType::Bool, "the condition");
  const Expr element = only_element(b, x, "the condition");
  if (element.is_host_value()) return element;
  return ne(b.read_ints(b.map({}, [&](const Position&) { return element; }))[0], 0);
}

Tensors first_that_holds(Builder& b, const Exprs& conditions, FunctionRef<Tensors(size_t)> arm) {
  if (conditions.empty()) return arm(0);
  const auto later = [&](size_t place) { return arm(place + 1); };
  return b.branch(
      conditions[0], [&] { return arm(0); }, [&] { return first_that_holds(b, sublist(conditions, 1), later); });
}

Tensors repeat(Builder& b, const Expr& count, const Tensors& state,
               FunctionRef<Tensors(const Expr& trip, const Tensors& state)> body) {
  if (proves(b, le(count, 0))) return state;
  if (proves(b, eq(count, 1))) return body(0, state);
  const auto proceed = [&](const Exprs& sizes) { return lt(sizes[0], count); };
  const auto step = [&](const tensor::LoopState& now) {
    return tensor::LoopState{body(now.sizes[0], now.tensors), {now.sizes[0] + 1}};
  };
  return b.loop({state, {0}}, proceed, step).tensors;
}

}  // namespace isorun::compiler::ops
