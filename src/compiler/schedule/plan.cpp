#include "compiler/schedule/plan.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::schedule {

Expr launch_round() { return symbol(-1, {0, INT32_MAX}, 0); }

Expr thread_count() { return symbol(INT32_MIN, {1, INT32_MAX}, 1); }

void Plan::allow_overwrites(const Contraction& group) {
  if (group.epilogue.size() != 1 || !group.epilogue[0].condition.is_true()) return;
  const Store& store = group.epilogue[0];
  const Exprs loads = collect(exprs_of(group), ExprKind::Load);
  const Exprs in_sum = collect(Exprs{group.lhs, group.rhs}, ExprKind::Load);
  const Buffer& result = buffers[store.buffer];
  for (const Expr& load : loads) {
    const Buffer& source = buffers[load.id()];
    if (load.position()[0] == store.address && !source.constant && source.elements == result.elements &&
        byte_size(source.type) == byte_size(result.type) && std::ranges::count(loads, load.id(), &Expr::id) == 1 &&
        std::ranges::count(in_sum, load) == 0)
      overwrites.push_back({store.buffer, static_cast<int>(load.id())});
  }
}

int Plan::add_temporary(DType type, const Expr& elements) {
  buffers.push_back({type, elements});
  return static_cast<int>(buffers.size()) - 1;
}

int Plan::add_packing(const Exprs& axes, const Expr& element) {
  buffers.push_back({element.type(), product(extents_of(axes)), true});
  packings.push_back({static_cast<int>(buffers.size()) - 1, axes, element});
  return packings.back().buffer;
}

bool is_packable(const Buffers& buffers, const Expr& e) {
  return e.contains(ExprKind::Load) && !e.contains(ExprKind::Symbol) && !e.contains(ExprKind::Variable) &&
         std::ranges::all_of(collect(e, ExprKind::Load),
                             [&](const Expr& load) { return buffers[load.id()].constant; }) &&
         std::ranges::all_of(extents_of(collect(e, ExprKind::Axis)), &Expr::is_constant);
}

Expr Plan::load(int buffer, const Expr& address, const Expr& predicate) const {
  return compiler::load(buffer, buffers[buffer].type, {&address, 1}, predicate);
}

}  // namespace isorun::compiler::schedule
