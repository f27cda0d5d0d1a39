#include "compiler/schedule/attention.h"

#include <algorithm>
#include <limits>

namespace isorun::compiler::schedule {

ContractAxes classify_attention_axes(const Attention& group) {
  ContractAxes axes{.columns = value_axes(group)};
  for (const Expr& axis : group.axes) {
    if (std::ranges::count(axes.columns, axis) != 0) continue;
    const bool has_own_keys = depends_on(group.key, axis) || depends_on(group.value, axis);
    (has_own_keys ? axes.batch : axes.rows).push_back(axis);
  }
  return axes;
}

Expr hidden_score() { return constant(DType::F32, -std::numeric_limits<double>::infinity()); }

Expr offset_for(const Expr& peak) { return select(eq(peak, hidden_score()), constant(DType::F32, 0.0), peak); }

Expr output_or_default(const Attention& group, const Expr& weighted, const Expr& total) {
  return select(gt(total, 0), weighted, substitute(group.masked_output, {{group.row_sum, total}}));
}

}  // namespace isorun::compiler::schedule
