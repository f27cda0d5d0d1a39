#include "compiler/schedule/plan.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/reshape_axes.h"

namespace isorun::compiler::schedule {

Expr launch_round() { return symbol(-1, {0, INT32_MAX}, 0); }

int Plan::add_temporary(DType type, const Expr& elements) {
  buffers.push_back({type, elements});
  return static_cast<int>(buffers.size()) - 1;
}

int Plan::add_packing(const Exprs& axes, const Expr& element) {
  buffers.push_back({element.type(), product(extents_of(axes)), true});
  packings.push_back({static_cast<int>(buffers.size()) - 1, axes, element});
  return packings.back().buffer;
}

bool Plan::is_packable(const Expr& e) const {
  return e.contains(ExprKind::Load) && !e.contains(ExprKind::Symbol) && !e.contains(ExprKind::Variable) &&
         std::ranges::all_of(collect(e, ExprKind::Load),
                             [&](const Expr& load) { return buffers[load.id()].constant; }) &&
         std::ranges::all_of(extents_of(collect(e, ExprKind::Axis)), &Expr::is_constant);
}

Expr Plan::load(int buffer, const Expr& address, const Expr& predicate) const {
  return compiler::load(buffer, buffers[buffer].type, {&address, 1}, predicate);
}

void add_launches(Group group, const Target& target, Plan& plan) {
  if (product(extents_of(group.axes)).as_int() == 0) return;
  if (group.kind == GroupKind::Contract && winograd_cpu(group, target, plan)) return;
  group.stages[0].weight_scale = {};
  if (group.kind == GroupKind::Rows || group.kind == GroupKind::Contract) reshape_axes(group);
  const bool gpu = target.has_workgroups();
  switch (group.kind) {
    case GroupKind::Contract:
      if (!gpu && (integer_cpu(group, target, plan) || narrow_weights_cpu(group, target, plan) ||
                   few_columns_cpu(group, target, plan)))
        break;
      if ((gpu ? contract_gpu : contract_cpu)(group, target, plan)) break;
      group = contraction_as_rows(group);
      [[fallthrough]];
    case GroupKind::Rows: (gpu ? rows_gpu : rows_cpu)(group, target, plan); break;
    case GroupKind::Attention: (gpu ? attention_gpu : attention_cpu)(group, target, plan); break;
    case GroupKind::Scan: scan(group, target, plan); break;
    case GroupKind::Sort: sort(group, target, plan); break;
    case GroupKind::Scatter: scatter(group, target, plan); break;
    case GroupKind::Serial: serial(group, target, plan); break;
  }
}

Plan schedule(Group group, const Target& target) {
  Plan plan{.buffers = group.buffers};
  add_launches(std::move(group), target, plan);
  return plan;
}

}  // namespace isorun::compiler::schedule
