#include "compiler/schedule/cpu/units.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::schedule {

void for_each_unit(Plan& plan, const Target& target, const Units& units,
                   FunctionRef<void(Writer&, const Exprs&)> body) {
  const Exprs& shape = units.shape;
  const Expr total = product(shape);
  Writer writer(plan, target, units.name, ceil_div(total, units.per_task));
  const Expr first = writer.group_id() * units.per_task;
  const Expr count = units.per_task == 1 ? Expr(1) : min(total - first, units.per_task);
  const auto varies = [](const Expr& size) { return size.as_int() != 1; };

  // A task goes in runs along the last dimension, and so divides only once for each.
  const auto run_from = [&](const Exprs& done) {
    const auto last = std::find_if(shape.rbegin(), shape.rend(), varies).base() - shape.begin() - 1;
    Exprs position = writer.compute_position(first + done[0], shape);
    const Expr start = position[last];
    const Expr length = writer.compute({min(shape[last] - start, count - done[0])})[0];
    writer.loop(length, [&](const Expr& i) {
      position[last] = writer.compute_index(start + i, shape[last]);
      body(writer, position);
    });
    return Exprs{done[0] + length};
  };
  writer.when(units.guard, [&] {
    if (units.per_task > 1 && std::ranges::count_if(shape, varies) > 1) {
      writer.repeat({0}, [&](const Exprs& done) { return lt(done[0], count); }, run_from);
    } else {
      writer.loop(count, [&](const Expr& i) { body(writer, writer.compute_position(first + i, shape)); });
    }
  });
  writer.finish();
}

}  // namespace isorun::compiler::schedule
