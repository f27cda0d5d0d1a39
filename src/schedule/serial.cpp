// Groups whose inner axes run in order: one thread for each point.
#include <algorithm>

#include "expr/affine.h"
#include "schedule/generators.h"
#include "schedule/stages.h"

namespace isorun::schedule {
namespace {

void for_each_point(const Group& group, const Target& target, Plan& plan, const std::string& name,
                    FunctionRef<void(Writer&, const ExprMap&)> body) {
  const Exprs shape = extents_of(group.axes);
  const Expr points = product(shape);
  const int threads = std::min(target.max_threads, 64);
  Writer writer(plan, target, name, ceil_div(points, threads), threads);
  writer.wait_for_inputs();
  const Expr point = writer.group_id() * threads + writer.thread_id();
  writer.when(lt(point, points),
              [&] { body(writer, with({}, group.axes, delinearize(writer.compute_index(point, points), shape))); });
  writer.finish();
}

}  // namespace

void serial(const Group& group, const Target& target, Plan& plan) {
  for_each_point(group, target, plan, "serial", [&](Writer& writer, const ExprMap& point) {
    run_in_order(writer, group.stages[0].inner, point, {}, 1, [&](const ExprMap& at, const Exprs&) {
      writer.store(instantiate(group.stages[0], at).stores);
      return Exprs{};
    });
  });
}

void scatter(const Group& group, const Target& target, Plan& plan) {
  Group in_order = group;
  Store& store = in_order.stages[0].stores[0];
  store.value =
      combine_tuples(group.stages[0], {plan.load(store.buffer, store.address, store.condition)}, {store.value})[0];
  serial(in_order, target, plan);
}

void scan(const Group& group, const Target& target, Plan& plan) {
  const Stage& stage = group.stages[0];
  for_each_point(group, target, plan, "scan", [&](Writer& writer, const ExprMap& point) {
    run_in_order(writer, stage.inner, point, stage.init, 1, [&](const ExprMap& at, const Exprs& folded) {
      const Exprs next = writer.compute(combine_tuples(stage, folded, instantiate(stage, at).values));
      writer.store(instantiate(stage, with(at, stage.results, next)).stores);
      return next;
    });
  });
}

/// Each element counts those that come before it.
void sort(const Group& group, const Target& target, Plan& plan) {
  const Stage& stage = group.stages[0];
  const Expr& place = stage.inner[0];
  Group elements = group;
  elements.axes.push_back(place);
  for_each_point(elements, target, plan, "sort", [&](Writer& writer, const ExprMap& at) {
    const Exprs mine = writer.compute(instantiate(stage, at).values);
    const Exprs rank = writer.fold(extents_of(stage.inner)[0], {0}, 1, [&](const Expr& i, const Exprs& count) {
      const Exprs other = writer.compute(instantiate(stage, with(at, {place}, {i})).values);
      const Expr precedes = select(lt(i, substitute(place, at)), !combine_tuples(stage, mine, other)[0],
                                   combine_tuples(stage, other, mine)[0]);
      return Exprs{count[0] + cast(DType::Index, precedes)};
    });
    writer.store(instantiate(stage, with(with(at, {place}, rank), stage.results, mine)).stores);
  });
}

}  // namespace isorun::schedule
