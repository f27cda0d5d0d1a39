#include "compiler/schedule/attention.h"

#include <algorithm>
#include <limits>

namespace isorun::compiler::schedule {

ContractAxes classify_attention_axes(const Group& group) {
  ContractAxes axes{.columns = value_axes(group.axes, group.stages)};
  for (const Expr& axis : group.axes) {
    if (std::ranges::count(axes.columns, axis) != 0) continue;
    const bool has_own_keys =
        depends_on(group.stages[0].values[1], axis) || depends_on(group.stages[1].values[1], axis);
    (has_own_keys ? axes.batch : axes.rows).push_back(axis);
  }
  return axes;
}

Expr hidden_score() { return constant(DType::F32, -std::numeric_limits<double>::infinity()); }

Expr offset_for(const Expr& peak) { return select(eq(peak, hidden_score()), constant(DType::F32, 0.0), peak); }

Expr mixture_or_default(const Group& group, const Expr& weighted, const Expr& total) {
  return select(gt(total, 0), weighted, substitute(group.stages[1].init[0], {{variable(0, DType::F32), total}}));
}

}  // namespace isorun::compiler::schedule
