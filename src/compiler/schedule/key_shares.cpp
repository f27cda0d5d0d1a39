#include "compiler/schedule/key_shares.h"

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/math/functions.h"
#include "compiler/schedule/attention.h"
#include "compiler/schedule/generators.h"

namespace isorun::compiler::schedule {
namespace {

KeyShares deal_keys(const Attention& whole, const KeyTable& table, int64_t block, const Expr& share, const Expr& count,
                    Plan& plan) {
  const Expr& keys = whole.key_axis.extent();
  const Expr round = count * block;
  Attention part = whole;
  part.key_axis = plan.names.axis(ceil_div(keys, round) * block);
  const Expr place = floor_div(part.key_axis, block) * round + share * block + floor_mod(part.key_axis, block);
  const Expr exists = lt(place, keys);
  const auto moved = [&](const Expr& e) { return predicated(substitute(e, {{whole.key_axis, place}}), exists); };
  part.key = moved(whole.key);
  part.value = moved(whole.value);
  part.score = select(exists, moved(whole.score), hidden_score());
  part.masked_output = constant(DType::F32, 0);
  if (!share.is_constant()) part.axes.insert(part.axes.begin(), share);

  // How many of the share's keys lie before a bound.
  const auto before = [&](const Expr& bound) {
    const Expr key = clamp(cast(DType::Index, bound), 0, keys);
    return cast(DType::I32, floor_div(key, round) * block + clamp(floor_mod(key, round) - share * block, 0, block));
  };
  return {part, {before(table.first), before(table.end), table.is_plain, moved(table.plain_score)}};
}

}  // namespace

void attend_in_shares(const Attention& whole, const KeyTable& table, int64_t block, const Expr& most,
                      const Expr& applies, const Target& target, Plan& plan,
                      FunctionRef<void(const KeyShares&)> attend) {
  const Expr blocks = max(ceil_div(whole.key_axis.extent(), block), 1);
  // A fixed count lets the second launch have all its loads in flight at once, which is worth a few idle shares.
  const Expr count = blocks.is_constant() ? ceil_div(blocks, ceil_div(blocks, max(most, 1))) : max(most, 1);
  const Expr share = plan.names.axis(count);
  KeyShares shares = deal_keys(whole, table, block, share, count, plan);
  const auto temporary = [&](const Exprs& axes, int width) {
    const int buffer = plan.add_temporary(DType::F32, select(applies, product(extents_of(axes)) * width, 0));
    return plan.load(buffer, linearize(axes, extents_of(axes)) * width);
  };
  const Expr output = temporary(shares.part.axes, 1);
  shares.part.epilogue = {{static_cast<int>(output.id()), output.position()[0], shares.part.output}};
  Exprs queries = shares.part.axes;
  for (const Expr& column : value_axes(whole)) std::erase(queries, column);
  const Expr peak = shares.statistics = temporary(queries, 2);
  const Expr total = plan.load(static_cast<int>(peak.id()), peak.position()[0] + 1);

  const size_t first_launch = plan.launches.size();
  attend(shares);
  const Exprs inner = share.is_constant() ? Exprs() : Exprs{share};
  const Expr greatest = plan.names.variable(DType::F32);
  const Expr sum = plan.names.variable(DType::F32);
  const Expr weight = total * math::exp(peak - offset_for(greatest));
  const Expr zero = constant(DType::F32, 0);
  const Stores results =
      instantiate(whole.epilogue, {{whole.output, output_or_default(whole, sum / whole.row_sum, whole.row_sum)}});
  Stage sums{
      .inner = inner, .values = {weight, weight * output}, .init = {zero, zero}, .results = {whole.row_sum, sum}};
  const auto [a, b] = combiner_parameters(sums.values);
  sums.combine = {a[0] + b[0], a[1] + b[1]};
  add_launches(Rows{.buffers = plan.buffers,
                    .axes = whole.axes,
                    .stages = {group::fold_stage(ScalarOp::Max, inner, peak, hidden_score(), greatest),
                               sums,
                               {.stores = results}}},
               target, plan);
  plan.idle_unless(first_launch, applies);
}

}  // namespace isorun::compiler::schedule
