#include "compiler/fusion/axis_order.h"

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::fusion {

bool order_contraction(group::Contraction& group, bool has_free_layout, bool has_given_filters) {
  const auto is_weight = [&](const Expr& operand) {
    return operand.contains(ExprKind::Load) &&
           std::ranges::all_of(collect(operand, ExprKind::Load),
                               [&](const Expr& e) { return group.buffers[e.id()].constant; });
  };
  const auto is_m = [&](const Expr& axis) { return depends_on(group.lhs, axis) && !depends_on(group.rhs, axis); };
  const auto is_n = [&](const Expr& axis) { return depends_on(group.rhs, axis) && !depends_on(group.lhs, axis); };
  Exprs& axes = group.axes;
  const auto last_owned = std::find_if(axes.rbegin(), axes.rend(), [&](const Expr& e) { return is_m(e) || is_n(e); });
  if (last_owned == axes.rend()) return false;
  const bool is_reversed = is_weight(group.lhs) != is_weight(group.rhs) ? is_weight(group.lhs) : is_m(*last_owned);
  if (is_reversed && !has_given_filters) {
    std::swap(group.lhs, group.rhs);
    // The others describe the right operand.
    group.hints = {.may_round_to_tf32 = group.hints.may_round_to_tf32};
  }
  if (std::ranges::none_of(axes, is_n)) return false;

  // The groups of a convolution stay beside its channels.
  const bool has_weights = has_given_filters || is_weight(group.rhs);
  sort_by<Expr>(axes, [&](const Expr& axis) { return is_n(axis) ? 2 : has_weights && depends_on(group.rhs, axis); });
  // Axes too short to fill a vector, such as the phases of a transposed convolution, go outside the others.
  constexpr int64_t kShortest = 8;
  if (has_free_layout && has_weights) {
    sort_by<Expr>(axes, [&](const Expr& axis) {
      return !is_n(axis) ? 0 : estimate(axis.extent()) < kShortest ? 1 : 2;
    });
  }
  const Exprs loads = collect(group.lhs, ExprKind::Load);
  if (!loads.empty()) sort_by_stride(group.inner, loads[0].position()[0]);
  return true;
}

void order_attention(group::Attention& group) {
  const Exprs loads = collect(group.query, ExprKind::Load);
  for (Exprs* axes : {&group.axes, &group.head_axes}) {
    if (!loads.empty()) sort_by_stride(*axes, loads[0].position()[0]);
  }
  const Exprs columns = value_axes(group);
  sort_by<Expr>(group.axes, [&](const Expr& axis) { return std::ranges::count(columns, axis); });
}

Expr leading_address(const group::Buffers& buffers, const Exprs& exprs, const Exprs& axes) {
  Expr leader;
  int64_t largest = -1;
  for (const Expr& load : collect(exprs, ExprKind::Load)) {
    const group::Buffer& buffer = buffers[load.id()];
    const Expr& address = load.position()[0];
    const int64_t size = buffer.constant ? 0 : estimate(buffer.elements);
    if (size > largest && std::ranges::all_of(axes, [&](const Expr& axis) { return depends_on(address, axis); })) {
      leader = address;
      largest = size;
    }
  }
  return leader;
}

}  // namespace isorun::compiler::fusion
