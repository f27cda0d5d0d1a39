#include "compiler/ir/group/ir.h"

#include <algorithm>

#include "base/overloaded.h"
#include "compiler/ir/expr/combiner.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::group {
namespace {

void walk(ExprVisitor see, Expr& e) {
  if (e.defined()) see(e);
}

void walk(ExprVisitor see, Store& store) {
  for (Expr* e : {&store.address, &store.value, &store.condition}) see(*e);
}

void walk(ExprVisitor see, Stage& stage);

template <typename Item>
void walk(ExprVisitor see, std::vector<Item>& items) {
  for (Item& item : items) walk(see, item);
}

void walk_all(ExprVisitor see, auto&... fields) { (walk(see, fields), ...); }

void walk(ExprVisitor see, Stage& stage) { walk_all(see, stage.values, stage.init, stage.combine, stage.stores); }

}  // namespace

void for_each_expr(Rows& group, ExprVisitor see) { walk(see, group.stages); }

void for_each_expr(Contraction& group, ExprVisitor see) {
  walk_all(see, group.lhs, group.rhs, group.hints.weight_scale, group.epilogue);
}

void for_each_expr(Attention& group, ExprVisitor see) {
  walk_all(see, group.query, group.key, group.score, group.value, group.masked_output, group.epilogue);
}

void for_each_expr(Scan& group, ExprVisitor see) { walk(see, group.stage); }
void for_each_expr(Sort& group, ExprVisitor see) {
  walk_all(see, group.values, group.before, group.stores, group.kept);
}
void for_each_expr(Scatter& group, ExprVisitor see) { walk_all(see, group.combine, group.update); }
void for_each_expr(Serial& group, ExprVisitor see) { walk(see, group.stores); }

void for_each_expr(Group& group, ExprVisitor see) {
  std::visit([&](auto& kind) { for_each_expr(kind, see); }, group);
}

Buffers& buffers_of(Group& group) {
  return std::visit([](auto& kind) -> Buffers& { return kind.buffers; }, group);
}

const Buffers& buffers_of(const Group& group) {
  return std::visit([](const auto& kind) -> const Buffers& { return kind.buffers; }, group);
}

const Exprs& axes_of(const Group& group) {
  return std::visit([](const auto& kind) -> const Exprs& { return kind.axes; }, group);
}

void for_each_axis(Group& group, ExprVisitor see) {
  std::visit(
      Overloaded{[&](Rows& rows) {
                   walk(see, rows.axes);
                   for (Stage& stage : rows.stages) walk(see, stage.inner);
                 },
                 [&](Attention& attention) { walk_all(see, attention.axes, attention.head_axes, attention.key_axis); },
                 [&](Scan& scan) { walk_all(see, scan.axes, scan.stage.inner); },
                 [&](Sort& sort) { walk_all(see, sort.axes, sort.along); },
                 [&](auto& kind) { walk_all(see, kind.axes, kind.inner); }},
      group);
}

void for_each_store(Group& group, FunctionRef<void(Store&)> see) {
  const auto each = [&](Stores& stores) { std::ranges::for_each(stores, see); };
  std::visit(
      Overloaded{[&](Rows& rows) {
                   for (Stage& stage : rows.stages) each(stage.stores);
                 },
                 [&](Contraction& contraction) { each(contraction.epilogue); },
                 [&](Attention& attention) { each(attention.epilogue); }, [&](Scan& scan) { each(scan.stage.stores); },
                 [&](Scatter& scatter) { see(scatter.update); }, [&](auto& kind) { each(kind.stores); }},
      group);
}

Exprs inner_axes(const Rows& group) {
  const auto found = std::ranges::find_if(group.stages, [](const Stage& stage) { return !stage.inner.empty(); });
  return found == group.stages.end() ? Exprs{} : found->inner;
}

Exprs value_axes(const Attention& group) {
  Exprs found;
  for (const Expr& axis : group.axes) {
    const auto varies = [&](const Expr& e) { return depends_on(e, axis); };
    if (varies(group.value) && std::ranges::none_of(Exprs{group.score, group.query, group.key}, varies))
      found.push_back(axis);
  }
  return found;
}

Stage fold_stage(ScalarOp op, const Exprs& inner, const Expr& value, const Expr& init, const Expr& result) {
  return {.inner = inner,
          .values = {value},
          .init = {init},
          .combine = combiner_of(op, result.type()),
          .results = {result}};
}

Rows as_rows(const Contraction& group) {
  const DType type = group.accumulator.type();
  const Expr term = cast(type, group.lhs) * cast(type, group.rhs);
  Rows rows{
      group.buffers, group.axes, {fold_stage(ScalarOp::Add, group.inner, term, constant(type, 0), group.accumulator)}};
  if (!group.epilogue.empty()) rows.stages.push_back({.stores = group.epilogue});
  return rows;
}

}  // namespace isorun::compiler::group
