#include "compiler/ir/expr/axis_splits.h"

#include <algorithm>

namespace isorun::compiler {

ExprMap split_divided_axis(const Exprs& exprs, Exprs& axes, FreshNames& names,
                           FunctionRef<bool(const Expr& axis, const Expr& period)> allows) {
  for (const ExprKind kind : {ExprKind::FloorDiv, ExprKind::FloorMod}) {
    for (const Expr& division : collect(exprs, kind)) {
      const Expr& whole = division.operand(0);
      const Expr& period = division.operand(1);
      const auto place = std::ranges::find(axes, whole);
      if (place == axes.end() || !period.is_host_value() || period.interval().low < 0 || period.interval().high < 2)
        continue;
      const Expr count = floor_div(whole.extent(), period);
      if (count * period != whole.extent() || !allows(whole, period)) continue;
      const Expr high = names.axis(count);
      const Expr low = names.axis(period);
      *place = low;
      if (!high.is_constant()) axes.insert(place, high);
      return {{whole, high * period + low}};
    }
  }
  return {};
}

}  // namespace isorun::compiler
