// Which attention kernels a GPU gets, and for which sizes. A few queries over many keys use Flash-Decoding: groups take
// a share of the keys each, and a second launch weighs their results by their sums of exponentials.
#include "compiler/schedule/attention.h"

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/math/functions.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/gpu/attention_kernels.h"

namespace isorun::compiler::schedule {
namespace {

/// A share of the keys is a multiple of this.
constexpr int64_t kShareKeys = 128;

/// From here on, even one query gains by skipping the keys that it does not see.
constexpr int64_t kManyKeys = 4096;

bool has_warp_unit(const AttentionOperands& attention, const Target& target) {
  return find_matrix_instruction(target, MatrixUnit::Warp, attention.type(), attention.type()).has_value();
}

Expr group_count(const AttentionOperands& attention) { return product(attention.grid(kAttentionBlock)); }

Expr gains_by_splitting(const AttentionOperands& attention, const Target& target) {
  return ge(attention.key.extent(), 3 * kShareKeys) & le(attention.query_count(), 64) &
         lt(group_count(attention), 2 * target.compute_units);
}

/// `group` with an axis `share`, which picks `length` of the keys, as its last batch axis.
Attention over_shares(Attention group, const Expr& share, const Expr& length, Plan& plan) {
  const Expr key = std::exchange(group.key_axis, plan.names.axis(length));
  const Expr place = share * length + group.key_axis;
  const Expr exists = lt(place, key.extent());
  const auto moved = [&](const Expr& e) { return predicated(substitute(e, {{key, place}}), exists); };
  group.key = moved(group.key);
  group.value = moved(group.value);
  group.score = select(exists, substitute(group.score, {{key, min(place, key.extent() - 1)}}), hidden_score());
  group.masked_output = constant(DType::F32, 0);
  if (!share.is_constant()) group.axes.insert(group.axes.begin(), share);
  return group;
}

void attend_in_shares(const Attention& whole, const AttentionOperands& unsplit, const Expr& applies,
                      const Target& target, Plan& plan) {
  constexpr int64_t kGroupsForEachUnit = 3;
  const Expr& keys = whole.key_axis.extent();
  const Expr wanted = max(floor_div(kGroupsForEachUnit * target.compute_units, max(group_count(unsplit), 1)), 1);
  const Expr length = max(ceil_div(keys, wanted * kShareKeys), 1) * kShareKeys;
  const Expr share = plan.names.axis(ceil_div(keys, length));
  Attention part = over_shares(whole, share, length, plan);

  const auto temporary = [&](const Exprs& axes, int width) {
    const int buffer = plan.add_temporary(DType::F32, select(applies, product(extents_of(axes)) * width, 0));
    return plan.load(buffer, linearize(axes, extents_of(axes)) * width);
  };
  const Expr output = temporary(part.axes, 1);
  part.epilogue = {{static_cast<int>(output.id()), output.position()[0], part.output}};
  AttentionOperands attention = describe_attention(part, target, plan.names);
  Exprs queries = attention.axes.batch;
  queries.insert(queries.end(), attention.axes.rows.begin(), attention.axes.rows.end());
  const Expr peak = attention.statistics = temporary(queries, 2);
  const Expr total = plan.load(static_cast<int>(peak.id()), peak.position()[0] + 1);

  const size_t first_launch = plan.launches.size();
  const bool is_masked = depends_on(find_mask(whole).is_hidden, whole.key_axis);
  attention.key_table = add_key_table(part, applies & ge(keys, kManyKeys) & boolean(is_masked), target, plan);
  const AttentionKernel kernel = has_warp_unit(attention, target)
                                     ? warp_attention(streaming_tiling(attention, target), target)
                                     : streaming_cooperative_attention(attention, target);
  kernel.write(part, attention, plan);

  const Exprs shares = share.is_constant() ? Exprs() : Exprs{share};
  const Expr greatest = plan.names.variable(DType::F32);
  const Expr sum = plan.names.variable(DType::F32);
  const Expr weight = total * math::exp(peak - offset_for(greatest));
  const Expr zero = constant(DType::F32, 0);
  const Stores results =
      instantiate(whole.epilogue, {{whole.output, output_or_default(whole, sum / whole.row_sum, whole.row_sum)}});
  add_launches(Rows{.buffers = plan.buffers,
                    .axes = whole.axes,
                    .stages = {group::fold_stage(ScalarOp::Max, shares, peak, hidden_score(), greatest),
                               group::fold_stage(ScalarOp::Add, shares, weight, zero, whole.row_sum),
                               group::fold_stage(ScalarOp::Add, shares, weight * output, zero, sum),
                               {.stores = results}}},
               target, plan);
  plan.idle_unless(first_launch, applies);
}

void generate(const Attention& group, const AttentionKernels& kernels, const Target& target, Plan& plan) {
  AttentionOperands attention = describe_attention(group, target, plan.names);
  const Expr splits = gains_by_splitting(attention, target);
  if (!splits.is_false()) attend_in_shares(group, attention, splits, target, plan);
  if (splits.is_true()) return;
  // With fewer keys or queries, finding those that are seen costs more than it can save.
  const Expr& keys = group.key_axis.extent();
  attention.key_table = add_key_table(
      group, (!splits) & (ge(keys, kManyKeys) | (ge(keys, 512) & ge(attention.query_count(), 64))), target, plan);
  for (const auto& [kernel, applies] : kernels) {
    if (applies.is_false()) continue;
    const size_t first_launch = plan.launches.size();
    kernel.write(group, attention, plan);
    plan.idle_unless(first_launch, applies & !splits);
  }
}

std::vector<AttentionKernels> list_kernels(const AttentionOperands& attention, const Target& target, size_t most) {
  if (!has_warp_unit(attention, target)) return cooperative_attention(attention, target, most);
  std::vector<AttentionKernels> lists;
  for (const auto& variants : list_attention_tilings(attention, target, most)) {
    lists.push_back(
        as_kernels(variants, [&](const AttentionTiling& tiling) { return warp_attention(tiling, target); }));
  }
  const Variant<AttentionKernel> wide = warpgroup_attention(attention, target);
  if (wide.applies.is_false()) return lists;
  for (Variant<AttentionKernel>& variant : lists.front()) variant.applies = variant.applies & !wide.applies;
  std::erase_if(lists.front(), [](const Variant<AttentionKernel>& variant) { return variant.applies.is_false(); });
  lists.front().push_back(wide);
  return lists;
}

}  // namespace

bool can_fuse_attention_gpu(const Attention& attention, const Expr& probability, const Target& target) {
  const DType type = half_type_of(attention.query, attention.key);
  const Expr key_size = product(extents_of(attention.head_axes));
  const Expr value_size = product(extents_of(value_axes(attention)));
  const auto fits = [&](const Expr& size) {
    return size.is_constant() && *size.as_int() >= 8 && *size.as_int() * byte_size(type) <= kLargestHeadBytes;
  };
  // Where the model rounds the scores, or its values and so its results have 16 bits, rounding the weights costs no
  // more accuracy than that does.
  bool rounds_scores = false;
  visit(attention.score, [&](const Expr& e) {
    rounds_scores = rounds_scores || (e.type() == type && depends_on(e, attention.dot));
    return !rounds_scores;
  });
  if (half_type_of(is_half(type) && (rounds_scores || attention.value.type() == type) ? attention.value : probability,
                   attention.value) != type ||
      !fits(key_size) || !fits(value_size))
    return false;
  return warp_products(type, attention.may_round_to_tf32, target) != WarpProducts::None ||
         (type != DType::F32 && can_attend_cooperatively(type, *key_size.as_int(), *value_size.as_int(), target));
}

Candidates attention_gpu(const Attention& group, const Target& target, size_t most) {
  FreshNames names(FreshNames::Scope::Trial);
  Candidates candidates;
  for (const AttentionKernels& kernels : list_kernels(describe_attention(group, target, names), target, most)) {
    candidates.push_back({name_of(kernels), [=, &target](Plan& plan) { generate(group, kernels, target, plan); }});
  }
  return candidates;
}

}  // namespace isorun::compiler::schedule
