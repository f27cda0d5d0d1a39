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

template <typename Kind>
concept Linked = std::same_as<Kind, Chain> || std::same_as<Kind, Cascade>;

void for_each_link(Chain& chain, auto see) {
  if (chain.producer) see(*chain.producer);
  see(chain.product);
  for (Chain::Reader& reader : chain.readers) std::visit(see, reader);
}

void for_each_link(Cascade& cascade, auto see) {
  for (Cascade::Link& link : cascade.links) std::visit(see, link);
}

void walk_axes(ExprVisitor see, auto& kind) { walk_all(see, kind.axes, kind.inner); }
void walk_axes(ExprVisitor see, Attention& group) { walk_all(see, group.axes, group.head_axes, group.key_axis); }
void walk_axes(ExprVisitor see, Scan& group) { walk_all(see, group.axes, group.stage.inner); }
void walk_axes(ExprVisitor see, Sort& group) { walk_all(see, group.axes, group.along); }

void walk_axes(ExprVisitor see, Rows& group) {
  walk(see, group.axes);
  for (Stage& stage : group.stages) walk(see, stage.inner);
}

void walk_axes(ExprVisitor see, Linked auto& group) {
  for_each_link(group, [&](auto& link) { walk_axes(see, link); });
}

using StoreVisitor = FunctionRef<void(Store&)>;

void walk_stores(StoreVisitor see, auto& kind) { std::ranges::for_each(kind.stores, see); }
void walk_stores(StoreVisitor see, Contraction& group) { std::ranges::for_each(group.epilogue, see); }
void walk_stores(StoreVisitor see, Attention& group) { std::ranges::for_each(group.epilogue, see); }
void walk_stores(StoreVisitor see, Scan& group) { walk_stores(see, group.stage); }
void walk_stores(StoreVisitor see, Scatter& group) { see(group.update); }

void walk_stores(StoreVisitor see, Rows& group) {
  for (Stage& stage : group.stages) walk_stores(see, stage);
}

void walk_stores(StoreVisitor see, Linked auto& group) {
  for_each_link(group, [&](auto& link) { walk_stores(see, link); });
}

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

void for_each_expr(Chain& group, ExprVisitor see) {
  for_each_link(group, [&](auto& link) { for_each_expr(link, see); });
}

void for_each_expr(Cascade& group, ExprVisitor see) {
  for_each_link(group, [&](auto& link) { for_each_expr(link, see); });
}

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
  const auto own = [](const auto& kind) -> const Exprs& { return kind.axes; };
  return std::visit(
      Overloaded{[](const Chain& chain) -> const Exprs& { return chain.product.axes; },
                 [&](const Cascade& cascade) -> const Exprs& { return std::visit(own, cascade.links.back()); }, own},
      group);
}

void for_each_axis(Group& group, ExprVisitor see) {
  std::visit([&](auto& kind) { walk_axes(see, kind); }, group);
}

void for_each_store(Group& group, StoreVisitor see) {
  std::visit([&](auto& kind) { walk_stores(see, kind); }, group);
}

void renumber_buffers(Group& group, FunctionRef<int(int)> number_of) {
  for_each_store(group, [&](Store& store) { store.buffer = number_of(store.buffer); });
  change_exprs(group, [&](const Expr& e) {
    return transform(e, ExprKind::Load, [&](const Expr& old) {
      return load(number_of(static_cast<int>(old.id())), old.type(), old.position(), old.predicate());
    });
  });
}

std::vector<Group> links_of(const Group& group) {
  std::vector<Group> links;
  const auto add = [&](const auto& link) { buffers_of(links.emplace_back(link)) = buffers_of(group); };
  std::visit(Overloaded{[&](Chain chain) { for_each_link(chain, add); },
                        [&](Cascade cascade) { for_each_link(cascade, add); }, [](const auto&) {}},
             group);
  return links;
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
