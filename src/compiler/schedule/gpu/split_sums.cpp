#include "compiler/schedule/gpu/split_sums.h"

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/reproducible/chains.h"

namespace isorun::compiler::schedule {

void with_splits(const Contraction& group, const Expr& split, const Expr& applies, const Target& target, Plan& plan,
                 FunctionRef<void(const Stores&)> multiply) {
  if (split.is_constant()) return multiply(group.epilogue);
  const Expr& sum = group.accumulator;
  const Exprs axes = joined({split}, group.axes);
  const int partials = plan.add_temporary(sum.type(), select(applies, product(extents_of(axes)), 0));
  const Expr address = linearize(axes, extents_of(axes));
  multiply({{partials, address, sum}});
  if (needs_chains(sum.type(), target)) return add_up_chains(group, split, plan.load(partials, address), target, plan);

  const Stage total =
      group::fold_stage(ScalarOp::Add, {split}, plan.load(partials, address), constant(sum.type(), 0), sum);
  add_launches(Rows{plan.buffers, group.axes, {total, {.stores = group.epilogue}}}, target, plan);
}

}  // namespace isorun::compiler::schedule
