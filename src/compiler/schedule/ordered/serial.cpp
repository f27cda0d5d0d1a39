// Serial groups: one thread for each point, which takes its steps in order.
#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/ordered/points.h"
#include "compiler/schedule/stages.h"

namespace isorun::compiler::schedule {

void serial(const Serial& group, const Target& target, Plan& plan) {
  const Exprs shape = extents_of(group.inner);
  const Expr steps = product(shape);
  const int64_t most = trips_per_launch(target);
  const bool in_rounds = steps.interval().high > most;
  for_each_point(group, target, plan, "serial", [&](Writer& writer, const Point& point) {
    const auto step = [&](const ExprMap& at, const Exprs& /*folded*/) {
      writer.store(instantiate(group.stores, at, point.valid));
      return Exprs{};
    };
    if (!in_rounds) {
      run_in_order(writer, group.inner, point.at, {}, 1, step);
      return;
    }
    // All the state is in memory, so a round simply goes on where the last one stopped.
    const Expr first = launch_round() * most;
    writer.loop(min(steps - first, most), [&](const Expr& i) {
      step(with(point.at, group.inner, delinearize(writer.compute_index(first + i, steps), shape)), {});
    });
  });
  if (in_rounds) plan.launches.back().rounds = ceil_div(steps, most);
}

}  // namespace isorun::compiler::schedule
