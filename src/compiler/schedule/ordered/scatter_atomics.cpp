#include "compiler/schedule/ordered/scatter_atomics.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/ordered/points.h"
#include "compiler/schedule/stages.h"

namespace isorun::compiler::schedule {
namespace {

std::optional<ScalarOp> atomic_of(const Scatter& group) {
  const DType type = group.buffers[group.update.buffer].type;
  if ((type != DType::I32 && type != DType::U32) || group.update.value.type() != type) return std::nullopt;
  for (const ScalarOp op : {ScalarOp::Add, ScalarOp::Min, ScalarOp::Max, ScalarOp::And, ScalarOp::Or}) {
    if (group.combine == combiner_of(op, type)[0]) return op;
  }
  return std::nullopt;
}

/// Each element first learns the last step that updates it, and then only that one stores.
void store_last_updates(const Scatter& group, const Target& target, Plan& plan) {
  const Expr element = plan.names.axis(plan.buffers[group.update.buffer].elements);
  const int last = plan.add_temporary(DType::U32, plan.buffers[group.update.buffer].elements);
  serial({.buffers = plan.buffers, .axes = {element}, .stores = {{last, element, constant(DType::U32, 0)}}}, target,
         plan);
  const Expr step = cast(DType::U32, linearize(group.inner, extents_of(group.inner)));
  for_each_update(group, step, target, plan, "scatter_claims",
                  [&](Writer& writer, const Expr& address, const Expr& own) {
                    update_atomically(writer, ScalarOp::Max, last, address, own);
                  });
  Scatter winners = group;
  Store& update = winners.update;
  update.condition = update.condition & eq(plan.load(last, update.address, update.condition), step);
  winners.buffers = plan.buffers;
  for_each_update(
      winners, group.update.value, target, plan, "scatter_last",
      [&](Writer& writer, const Expr& address, const Expr& value) { writer.store(update.buffer, address, value); });
}

}  // namespace

Expr update_atomically(Writer& writer, ScalarOp op, int buffer, const Expr& address, const Expr& operand) {
  const kernel::Instruction atomic{.op = kernel::Op::Atomic,
                                   .scalar = op,
                                   .memory = writer.memory_of(buffer),
                                   .attribute = kernel::Ordering{.is_ordered = false},
                                   .operands = writer.values({address, operand})};
  return writer.wrap(writer.ir().append(atomic, {{operand.type()}})[0]);
}

void for_each_update(const Scatter& group, const Expr& value, const Target& target, Plan& plan, const std::string& name,
                     FunctionRef<void(Writer&, const Expr&, const Expr&)> body) {
  Serial updates{group.buffers, group.axes, group.inner, {group.update}};
  updates.stores[0].value = value;
  const bool is_along_rows = runs_along_rows(group.buffers, group.axes, group.inner, exprs_of(group));
  updates.axes.insert(is_along_rows ? updates.axes.end() : updates.axes.begin(), group.inner.begin(),
                      group.inner.end());
  for_each_point(updates, target, plan, name, [&](Writer& writer, const Point& point) {
    const Store store = instantiate(updates.stores, point.at).front();
    const Exprs update = writer.compute({store.condition, store.address, store.value});
    writer.when(update[0], [&] { body(writer, update[1], update[2]); });
  });
}

Expr updates_densely(const Scatter& group) {
  constexpr int64_t kElementsPerUpdate = 16;
  const Expr updates = product(extents_of(joined(group.axes, group.inner)));
  return le(group.buffers[group.update.buffer].elements, updates * kElementsPerUpdate);
}

Expr suits_atomics(const Scatter& group) {
  if (atomic_of(group)) return boolean(true);
  const DType type = group.buffers[group.update.buffer].type;
  if (group.combine != combiner_parameters({type}, {type}).second[0]) return boolean(false);
  // Where whole rows are updated, one sort serves all their elements.
  const Exprs indices = collect(group.update.address, ExprKind::Load);
  const auto has_own_index = [&](const Expr& axis) {
    return std::ranges::any_of(indices, [&](const Expr& index) { return depends_on(index, axis); });
  };
  // A short list is sorted by one launch, which is faster than three passes.
  constexpr int64_t kManySteps = 4096;
  return updates_densely(group) & gt(product(extents_of(group.inner)), kManySteps) &
         boolean(std::ranges::all_of(group.axes, has_own_index));
}

void scatter_by_atomics(const Scatter& group, const Target& target, Plan& plan) {
  const std::optional<ScalarOp> op = atomic_of(group);
  if (!op) return store_last_updates(group, target, plan);
  for_each_update(group, group.update.value, target, plan, "scatter_atomic",
                  [&](Writer& writer, const Expr& address, const Expr& value) {
                    update_atomically(writer, *op, group.update.buffer, address, value);
                  });
}

}  // namespace isorun::compiler::schedule
