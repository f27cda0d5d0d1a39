#include "compiler/schedule/gpu/factor.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::schedule {
namespace {

constexpr int kAccessBytes = 16;
/// Threads finish a shorter sum of F32 products sooner than the matrix unit.
constexpr int kLeastF32Depth = 32;

/// `e` without a cast that only widens a 16-bit float.
Expr narrowest(const Expr& e) {
  return e.is(ScalarOp::Cast) && e.type() == DType::F32 && is_half(operand_type(e)) ? e.operand(0) : e;
}

/// The longest stride of the loads of `value` along the innermost of `axes`.
int64_t stride_along(const Expr& value, const Exprs& axes) {
  if (axes.empty()) return kMaxExtent;
  int64_t longest = 0;
  for (const Expr& load : collect(value, ExprKind::Load)) {
    longest = std::max(longest, typical_stride(load.position()[0], axes.back()));
  }
  return longest == 0 ? kMaxExtent : longest;
}

/// `value` at any aligned run of `width` neighbours along an axis.
Expr in_vectors(const Expr& value, const Expr& along, int width) {
  if (along.is_constant()) return value;
  const Expr vector = FreshNames(FreshNames::Scope::Probe).axis(floor_div(along.extent(), width));
  return substitute(value, {{along, vector * width + lane_axis(width)}});
}

/// Whether every load that varies over `width` neighbours along `axis` is one aligned access under one predicate.
bool reads_whole_vectors(const Expr& value, const Expr& along, int width) {
  if (along.is_constant() || known_divisor(along.extent()) % width != 0) return false;
  const Expr lane = lane_axis(width);
  return std::ranges::all_of(collect(in_vectors(value, along, width), ExprKind::Load), [&](const Expr& load) {
    if (!depends_on(load, lane)) return true;
    const auto affine = split_affine(load.position()[0], lane);
    return affine && affine->stride.as_int() == 1 && known_divisor(affine->base) % width == 0 &&
           !depends_on(load.predicate(), lane);
  });
}

int widest_access(const Factor& factor, DType tile_type) {
  int width = kAccessBytes / byte_size(tile_type);
  while (width > 1 && !reads_whole_vectors(factor.value, factor.along_depth ? factor.depth : factor.side, width)) {
    width /= 2;
  }
  return width;
}

/// Makes a constant factor a plain matrix whose lines are padded with zeros to whole accesses.
void pack(Factor& factor, const MatrixProduct& product, Plan& plan) {
  Expr& inner = factor.along_depth ? factor.depth : factor.side;
  const Expr length = extents_of({&inner, 1})[0];
  const Expr padded = plan.names.axis(round_up(length, kAccessBytes / byte_size(product.tile_type)));
  const Expr element = guard(substitute(factor.value, {&inner, 1}, {&padded, 1}), lt(padded, length));
  inner = padded;

  Exprs axes;
  for (const Expr& batch : product.axes.batch) {
    if (depends_on(element, batch)) axes.push_back(batch);
  }
  axes.push_back(factor.along_depth ? factor.side : factor.depth);
  axes.push_back(inner);
  factor.value = plan.load(plan.add_packing(axes, element), linearize(axes, extents_of(axes)));
}

Factor flatten(const Expr& source, const Exprs& own, const Exprs& summed, FreshNames& names) {
  Factor factor{.side = names.axis(product(extents_of(own))),
                .depth = names.axis(product(extents_of(summed))),
                .along_depth = stride_along(source, summed) <= stride_along(source, own)};
  const ExprMap flat = with(with({}, own, delinearize(factor.side, extents_of(own))), summed,
                            delinearize(factor.depth, extents_of(summed)));
  factor.value = substitute(source, flat);
  return factor;
}

void choose_access(Factor& factor, const Target& target) {
  const DType type = factor.value.type();
  factor.width = widest_access(factor, type);
  // A copy cannot repeat an element, as a read of an upsampled tensor does.
  const Expr& along = factor.along_depth ? factor.depth : factor.side;
  factor.is_copy = target.has(feature::kAsyncCopy) && factor.value.kind() == ExprKind::Load &&
                   factor.width * byte_size(type) >= 4 && depends_on(factor.value, along) &&
                   lanes_of(in_vectors(factor.value, along, factor.width)) == factor.width;
}

Factor describe_factor(int which, const Contraction& group, const MatrixProduct& product, const Target& target,
                       Plan& plan) {
  const Expr source = narrowest(which == 0 ? group.lhs : group.rhs);
  Factor factor = flatten(source, which == 0 ? product.axes.rows : product.axes.columns, group.inner, plan.names);

  // Packing a weight that is read through a window or a broadcast would multiply its size.
  int64_t stored = 0;
  for (const Expr& load : collect(source, ExprKind::Load)) stored += estimate(plan.buffers[load.id()].elements);
  const bool packable = is_packable(plan.buffers, source) && product.depth.is_constant() &&
                        (which == 0 ? product.rows : product.columns).is_constant() &&
                        estimate(compiler::product(extents_of(collect(source, ExprKind::Axis)))) <= 2 * stored;
  if (packable) {
    // ldmatrix takes lines along the depth. A thread that multiplies by itself takes vectors along its side.
    factor.along_depth = product.uses_matrix_unit() || which == 0;
    const bool is_ready = factor.value.kind() == ExprKind::Load &&
                          widest_access(factor, product.tile_type) * byte_size(product.tile_type) == kAccessBytes;
    if (!is_ready) pack(factor, product, plan);
  }

  factor.value = cast(product.tile_type, factor.value);
  choose_access(factor, target);
  factor.is_constant = std::ranges::all_of(collect(factor.value, ExprKind::Load),
                                           [&](const Expr& load) { return plan.buffers[load.id()].constant; });
  return factor;
}

Expr value_at(const Factor& factor, const ExprMap& batch, const Expr& side_index, const Expr& depth_index) {
  Exprs place = {side_index, depth_index};
  Expr& inner = place[factor.along_depth ? 1 : 0];
  inner = inner + lane_axis(factor.width);
  return substitute(factor.value, with(batch, {factor.side, factor.depth}, place));
}

}  // namespace

Expr Factor::read(const ExprMap& batch, const Expr& side_index, const Expr& depth_index, const Expr& wanted) const {
  const Exprs extents = extents_of(Exprs{side, depth});
  const Expr inside = lt(side_index, extents[0]) & lt(depth_index, extents[1]);
  return guard(value_at(*this, batch, side_index, depth_index), inside & wanted);
}

Expr Factor::read_within(const ExprMap& batch, const Expr& side_index, const Expr& depth_index) const {
  return guard(value_at(*this, batch, side_index, depth_index), lt(depth_index, extents_of({&depth, 1})[0]));
}

Factor as_factor(const Expr& source, DType type, const Exprs& own, const Exprs& summed, const Target& target,
                 FreshNames& names) {
  Factor factor = flatten(cast(type, narrowest(source)), own, summed, names);
  choose_access(factor, target);
  return factor;
}

DType half_type_of(const Expr& first, const Expr& second) {
  const DType type = narrowest(first).type();
  return is_half(type) && narrowest(second).type() == type ? type : DType::F32;
}

WarpProducts warp_products(DType factors, bool may_round_to_tf32, const Target& target) {
  if (!find_matrix_instruction(target, MatrixUnit::Warp, factors, factors)) return WarpProducts::None;
  if (is_half(factors)) return WarpProducts::Half;
  if (may_round_to_tf32) return WarpProducts::Tf32;
  // Most GPUs without the wide unit multiply TF32 no faster than F32.
  return find_matrix_instruction(target, MatrixUnit::Warpgroup, DType::F16, DType::F16) ? WarpProducts::Split
                                                                                        : WarpProducts::None;
}

MatrixProduct as_matrix_product(const Contraction& group, const Target& target, Plan& plan) {
  MatrixProduct result{.axes = classify_axes(group), .sum_type = group.accumulator.type()};
  result.batch = product(extents_of(result.axes.batch));
  result.rows = product(extents_of(result.axes.rows));
  result.columns = product(extents_of(result.axes.columns));
  result.depth = product(extents_of(group.inner));

  result.tile_type = result.sum_type;
  if (result.sum_type == DType::F32) {
    const DType type = half_type_of(group.lhs, group.rhs);
    if (is_half(type)) result.cooperative = cooperative_shape(target, type);
    const bool is_too_short = !is_half(type) && estimate(result.depth) < kLeastF32Depth;
    if (!result.cooperative && !is_too_short) result.warp = warp_products(type, group.hints.may_round_to_tf32, target);
    if (result.uses_matrix_unit()) result.tile_type = type;
  }
  for (const int which : {0, 1}) result.factors[which] = describe_factor(which, group, result, target, plan);
  return result;
}

}  // namespace isorun::compiler::schedule
