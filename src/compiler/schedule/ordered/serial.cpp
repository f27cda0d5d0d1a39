// Serial groups: one thread for each point, which takes its steps in order. A point that only ever writes a few fixed
// elements keeps them in registers.
#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/units.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/ordered/points.h"
#include "compiler/schedule/stages.h"

namespace isorun::compiler::schedule {
namespace {

/// Whether each store is to a buffer of its own, at one element, which is all that the point loads of that buffer.
bool fits_registers(const Serial& group) {
  const Exprs loads = collect(exprs_of(group), ExprKind::Load);
  return !group.inner.empty() && std::ranges::all_of(group.stores, [&](const Store& store) {
    const auto is_elsewhere = [&](const Expr& load) {
      return load.id() == store.buffer && (load.position()[0] != store.address || !load.predicate().is_true());
    };
    return store.condition.is_true() && !depends_on_any(store.address, group.inner) &&
           !store.address.contains(ExprKind::Load) && std::ranges::none_of(loads, is_elsewhere) &&
           std::ranges::count(group.stores, store.buffer, &Store::buffer) == 1;
  });
}

/// Whether all steps are one function of integers, so that after one that changes nothing the rest can be left out.
bool can_settle(const Serial& group) {
  return std::ranges::all_of(group.stores, [&](const Store& store) {
    return is_integer(store.value.type()) && !depends_on_any(store.value, group.inner);
  });
}

/// Takes all the steps of some points side by side, so that none waits for the loads of another.
void step_in_registers(Writer& writer, const Serial& group, const std::vector<ExprMap>& points) {
  Stores stores;
  Exprs elements;
  for (const ExprMap& point : points) {
    for (const Store& store : instantiate(group.stores, point)) {
      stores.push_back(store);
      elements.push_back(writer.load(store.buffer, store.address));
    }
  }
  const auto step = [&](const Expr& number, const Exprs& state) {
    const ExprMap at = with_flat(make_substitution(elements, state), group.inner, number);
    Exprs next;
    for (const Store& store : stores) next.push_back(substitute(store.value, at));
    return writer.compute(next);
  };

  // The test of a trip costs about as much as a step.
  constexpr int64_t kStepsInTrip = 3;
  constexpr int kShortStep = 96;
  Expr steps = product(extents_of(group.inner));
  Exprs state = writer.compute(elements);
  if (can_settle(group) && steps.interval().high > kMostUnrolled) {
    state = writer.fold(floor_mod(steps, kStepsInTrip), state, 1, step);
    state.push_back(floor_div(steps, kStepsInTrip));
    const auto has_trips = [](const Exprs& now) { return gt(now.back(), 0); };
    state = writer.repeat(state, has_trips, [&](const Exprs& now) {
      Exprs before;
      Exprs after(now.begin(), now.end() - 1);
      for (int64_t i = 0; i < kStepsInTrip; ++i) before = std::exchange(after, step(0, after));
      Expr changes = int_constant(after[0].type(), 0);
      for (size_t i = 0; i < after.size(); ++i) {
        changes = changes | (after[i].type() == changes.type() ? before[i] ^ after[i]
                                                               : cast(changes.type(), ne(before[i], after[i])));
      }
      return appended(after, select(ne(changes, 0), now.back() - 1, 0));
    });
  } else {
    // A GPU's thread would wait for the loads of each step, unless several steps' are in flight.
    const bool unrolls = writer.target().has_workgroups() && most_unrolled(writer.target()) > 1 &&
                         operation_count(exprs_of(group)) <= kShortStep;
    state = writer.fold(steps, state, 1, step, unrolls ? 8 : 0);
  }
  for (size_t i = 0; i < stores.size(); ++i) stores[i].value = state[i];
  writer.store(stores);
}

/// A CPU takes as many points at once as its scalar registers hold, from the last axis if that is long enough.
void bundles_on_cpu(const Serial& group, const Target& target, Plan& plan) {
  constexpr int64_t kMostValues = 8;
  constexpr int64_t kStepsInTask = 1 << 14;
  Exprs axes = group.axes.empty() ? Exprs{0} : group.axes;
  if (axes.size() > 1 && axes.back().extent().interval().high < kMostValues / 2) std::swap(axes.back(), axes.end()[-2]);
  Exprs shape = extents_of(axes);
  const Expr extent = shape.back();
  const int64_t size = std::clamp<int64_t>(kMostValues / std::ssize(group.stores), 1, extent.interval().high);
  shape.back() = ceil_div(extent, size);
  const int64_t per_task = divide_up(kStepsInTask, size * typical_size(product(extents_of(group.inner))));
  for_each_unit(plan, target, {"serial", shape, per_task}, [&](Writer& writer, Exprs position) {
    const Expr first = position.back() * size;
    std::vector<ExprMap> points;
    for (int64_t i = 0; i < size; ++i) {
      // Past the end the last point is taken again, and stores the same.
      position.back() = min(first + i, extent - 1);
      points.push_back(with({}, axes, position));
    }
    step_in_registers(writer, group, points);
  });
}

}  // namespace

void serial(const Serial& group, const Target& target, Plan& plan) {
  const Exprs shape = extents_of(group.inner);
  const Expr steps = product(shape);
  const int64_t most = trips_per_launch(target);
  const bool in_rounds = steps.interval().high > most;
  const bool in_registers = !in_rounds && fits_registers(group);
  if (in_registers && !target.has_workgroups()) return bundles_on_cpu(group, target, plan);
  for_each_point(group, target, plan, "serial", [&](Writer& writer, const Point& point) {
    if (in_registers) return step_in_registers(writer, group, {point.at});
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
