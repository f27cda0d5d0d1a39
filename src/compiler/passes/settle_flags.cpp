#include <algorithm>
#include <unordered_set>

#include "base/fault_flag.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

/// Whether a Reduce that computes a flag reads constants alone, and finds no fault in them.
bool never_raises(const Function& function, const Reduce& reduce) {
  const ConstantPtr codes = constant_over(function, reduce.inner, reduce.values[0]);
  if (!codes) return reduce.values[0].as_int() == kNoFault;
  if (!codes->is_known()) return false;
  std::vector<int32_t> values(codes->elements());
  codes->write_to(std::as_writable_bytes(std::span(values)));
  return std::ranges::all_of(values, [](int32_t code) { return code == kNoFault; });
}

/// Indices that were broadcast need to be checked only once.
void drop_unused_axes(Reduce& reduce) {
  Exprs used;
  std::ranges::copy_if(reduce.inner, std::back_inserter(used), [&](const Expr& axis) {
    return axis.is_constant() || axis.extent().interval().low == 0 || depends_on(reduce.values[0], axis);
  });
  if (used.empty()) return;
  reduce.inner = make_axes(extents_of(used));
  std::erase_if(used, [](const Expr& axis) { return axis.is_constant(); });
  Exprs renumbered = reduce.inner;
  std::erase_if(renumbered, [](const Expr& axis) { return axis.is_constant(); });
  reduce.values[0] = substitute(reduce.values[0], used, renumbered);
}

}  // namespace

void settle_flags(Function& function) {
  for_each_block(function.body, [&](Block& block) {
    std::unordered_map<ValueId, Reduce*> reductions;
    std::unordered_set<Hash, HashHasher> seen;
    std::unordered_set<ValueId> idle;
    for (Node& node : block.nodes) {
      if (auto* reduce = node.as<Reduce>()) reductions[node.results[0]] = reduce;
      const auto* check = node.as<CheckFlag>();
      if (check == nullptr) continue;
      Reduce& reduce = *reductions.at(check->flag);
      drop_unused_axes(reduce);
      Hash key = reduce.values[0].hash();
      for (const Expr& axis : reduce.inner) key = combine(key, axis.hash());
      if (!seen.insert(key).second || never_raises(function, reduce)) idle.insert(check->flag);
    }
    std::erase_if(block.nodes,
                  [&](const Node& node) { return node.is<CheckFlag>() && idle.contains(node.as<CheckFlag>()->flag); });
  });
}

}  // namespace isorun::compiler::passes
