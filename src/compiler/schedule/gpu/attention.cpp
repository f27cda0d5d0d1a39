// Which attention kernels a GPU gets, and for which sizes.
#include "compiler/schedule/attention.h"

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/gpu/attention_kernels.h"
#include "compiler/schedule/gpu/attention_scores.h"
#include "compiler/schedule/key_shares.h"

namespace isorun::compiler::schedule {
namespace {

/// Keys are dealt to shares in blocks of this many.
constexpr int64_t kShareKeys = 64;

/// From here on, even one query gains by skipping the keys that it does not see.
constexpr int64_t kManyKeys = 4096;

bool has_warp_unit(DType type, int64_t longest_head, const Target& target) {
  // Without copies, registers hold the queries and the next tiles too.
  constexpr int64_t kLongestHeld = 128;
  return find_matrix_instruction(target, MatrixUnit::Warp, type, type) &&
         (target.has(feature::kAsyncCopy) || longest_head <= kLongestHeld);
}

bool has_warp_unit(const AttentionOperands& attention, const Target& target) {
  return has_warp_unit(attention.type(),
                       std::max(estimate(attention.keys.k.extent()), estimate(attention.values.mn.extent())), target);
}

Expr group_count(const AttentionOperands& attention) { return product(attention.grid(kAttentionBlock)); }

Expr gains_by_splitting(const AttentionOperands& attention, const Target& target) {
  return ge(attention.key.extent(), 6 * kShareKeys) & le(attention.query_count(), 64) &
         lt(group_count(attention), 2 * target.compute_units);
}

void split_keys(const Attention& whole, const AttentionOperands& unsplit, const Expr& applies, const Target& target,
                Plan& plan) {
  // Three groups for each compute unit keep memory busiest. Where that takes many shares, joining them costs more.
  constexpr int64_t kMostShares = 24;
  const Expr filling = floor_div(int64_t{3} * target.compute_units, max(group_count(unsplit), 1));
  // With very few heads, each compute unit must still get a group. An open count is kept to what one thread can join.
  const Expr most = min(filling, filling.is_constant() ? max(floor_div(filling, 3), kMostShares) : Expr(32));
  attend_in_shares(whole, unsplit.key_table, kShareKeys, most, applies, target, plan, [&](const KeyShares& shares) {
    AttentionOperands attention = describe_attention(shares.part, target, plan.names);
    attention.statistics = shares.statistics;
    attention.key_table = shares.table;
    const AttentionKernel kernel = has_warp_unit(attention, target)
                                       ? warp_attention(streaming_tiling(attention, target), target)
                                       : streaming_cooperative_attention(attention, target);
    kernel.write(shares.part, attention, plan);
  });
}

void generate(const Attention& group, const AttentionKernels& kernels, const Target& target, Plan& plan) {
  AttentionOperands attention = describe_attention(group, target, plan.names);
  // With fewer keys or queries, finding those that are seen costs more than it can save.
  const Expr& keys = group.key_axis.extent();
  attention.key_table =
      add_key_table(group, ge(keys, kManyKeys) | (ge(keys, 512) & ge(attention.query_count(), 64)), target, plan);
  const Expr splits = gains_by_splitting(attention, target);
  if (!splits.is_false()) split_keys(group, attention, splits, target, plan);
  if (splits.is_true()) return;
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
  const bool may_round = is_half(type) && (rounds_scores(attention, type) || attention.value.type() == type);
  if (half_type_of(may_round ? attention.value : probability, attention.value) != type || !fits(key_size) ||
      !fits(value_size))
    return false;
  return (has_warp_unit(type, std::max(*key_size.as_int(), *value_size.as_int()), target) &&
          warp_products(type, attention.may_round_to_tf32, target) != WarpProducts::None) ||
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
