#include "compiler/schedule/gpu/split_sums.h"

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/reproducible/chains.h"

namespace isorun::compiler::schedule {
namespace {

/// The norm that follows the product in a chain, made to add up the splits and to do the epilogue as it reads; or
/// nothing, if it does not read each element of the result at one step.
std::optional<Rows> norm_over_splits(const Contraction& group, const Expr& split, const Expr& partial,
                                     const Plan& plan) {
  constexpr int64_t kMostSplits = 12;
  const Chain* chain = plan.neighbours.chain;
  if (chain == nullptr || chain->result >= 0 || chain->readers.empty() || *split.extent().as_int() > kMostSplits)
    return std::nullopt;
  Rows norm = std::get<Rows>(chain->readers[0]);
  Store store = group.epilogue.at(0);
  Exprs reads = collect(exprs_of(norm), ExprKind::Load);
  std::erase_if(reads, [&](const Expr& load) { return load.id() != store.buffer; });
  const auto is_dense = [&](const Expr& address, Exprs& axes) {
    sort_by_stride(axes, address);
    return address == linearize(axes, extents_of(axes)) &&
           product(extents_of(axes)) == plan.buffers[store.buffer].elements;
  };
  Exprs written = group.axes;
  Exprs read = joined(norm.axes, inner_axes(norm));
  if (reads.size() != 1 || !reads[0].predicate().is_true() || !store.condition.is_true() ||
      !is_dense(store.address, written) || !is_dense(reads[0].position()[0], read))
    return std::nullopt;

  Expr total = substitute(partial, {{split, 0}});
  for (int64_t i = 1; i < *split.extent().as_int(); ++i) total = total + substitute(partial, {{split, i}});
  store.value = substitute(store.value, {{group.accumulator, total}});
  store = instantiate(Stores{store}, with_flat({}, written, reads[0].position()[0]))[0];
  change_exprs(norm, [&](const Expr& e) { return substitute(e, {{reads[0], store.value}}); });
  norm.stages.back().stores.push_back(store);
  norm.buffers = plan.buffers;
  return norm;
}

}  // namespace

void with_splits(const Contraction& group, const Expr& split, const Expr& applies, const Target& target, Plan& plan,
                 FunctionRef<void(const Stores&)> multiply) {
  if (split.is_constant()) return multiply(group.epilogue);
  const Expr& sum = group.accumulator;
  const Exprs axes = joined({split}, group.axes);
  const int partials = plan.add_temporary(sum.type(), select(applies, product(extents_of(axes)), 0));
  const Expr address = linearize(axes, extents_of(axes));
  multiply({{partials, address, sum}});
  if (needs_chains(sum.type(), target)) return add_up_chains(group, split, plan.load(partials, address), target, plan);
  if (const std::optional<Rows> norm = norm_over_splits(group, split, plan.load(partials, address), plan)) {
    plan.neighbours.has_readers = plan.neighbours.has_readers | applies;
    return add_launches(*norm, target, plan);
  }

  const Stage total =
      group::fold_stage(ScalarOp::Add, {split}, plan.load(partials, address), constant(sum.type(), 0), sum);
  add_launches(Rows{plan.buffers, group.axes, {total, {.stores = group.epilogue}}}, target, plan);
}

}  // namespace isorun::compiler::schedule
