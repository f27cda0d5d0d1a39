#include "compiler/schedule/gpu/operand.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::schedule {
namespace {

constexpr int kAccessBytes = 16;
/// Threads finish a shorter sum of F32 products sooner than the matrix unit.
constexpr int kLeastF32K = 32;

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

int widest_access(const MatrixOperand& operand, DType tile_type) {
  int width = kAccessBytes / byte_size(tile_type);
  while (width > 1 && !reads_whole_vectors(operand.value, operand.is_k_major ? operand.k : operand.mn, width)) {
    width /= 2;
  }
  return width;
}

/// Makes a constant operand a plain matrix whose lines are padded with zeros to whole accesses.
void pack(MatrixOperand& operand, const MatrixProduct& product, Plan& plan) {
  Expr& inner = operand.is_k_major ? operand.k : operand.mn;
  const Expr length = extents_of({&inner, 1})[0];
  const Expr padded = plan.names.axis(round_up(length, kAccessBytes / byte_size(product.tile_type)));
  const Expr element = predicated(substitute(operand.value, {&inner, 1}, {&padded, 1}), lt(padded, length));
  inner = padded;

  Exprs axes;
  for (const Expr& batch : product.axes.batch) {
    if (depends_on(element, batch)) axes.push_back(batch);
  }
  axes.push_back(operand.is_k_major ? operand.mn : operand.k);
  axes.push_back(inner);
  operand.value = plan.load(plan.add_packing(axes, element), linearize(axes, extents_of(axes)));
}

MatrixOperand flatten(const Expr& source, const Exprs& own, const Exprs& summed, FreshNames& names) {
  MatrixOperand operand{.mn = names.axis(product(extents_of(own))),
                        .k = names.axis(product(extents_of(summed))),
                        .is_k_major = stride_along(source, summed) <= stride_along(source, own)};
  const ExprMap flat =
      with(with({}, own, delinearize(operand.mn, extents_of(own))), summed, delinearize(operand.k, extents_of(summed)));
  operand.value = substitute(source, flat);
  return operand;
}

void choose_access(MatrixOperand& operand, const Target& target) {
  const DType type = operand.value.type();
  operand.width = widest_access(operand, type);
  // A copy cannot repeat an element, as a read of an upsampled tensor does.
  const Expr& along = operand.is_k_major ? operand.k : operand.mn;
  operand.is_copy = target.has(feature::kAsyncCopy) && operand.value.kind() == ExprKind::Load &&
                    operand.width * byte_size(type) >= 4 && depends_on(operand.value, along) &&
                    lanes_of(in_vectors(operand.value, along, operand.width)) == operand.width;
}

MatrixOperand describe_factor(int which, const Contraction& group, const MatrixProduct& product, const Target& target,
                              Plan& plan) {
  const Expr source = narrowest(which == 0 ? group.lhs : group.rhs);
  MatrixOperand operand =
      flatten(source, which == 0 ? product.axes.rows : product.axes.columns, group.inner, plan.names);

  // Packing a weight that is read through a window or a broadcast would multiply its size.
  int64_t stored = 0;
  for (const Expr& load : collect(source, ExprKind::Load)) stored += estimate(plan.buffers[load.id()].elements);
  const bool packable = is_packable(plan.buffers, source) && product.k.is_constant() &&
                        (which == 0 ? product.rows : product.columns).is_constant() &&
                        estimate(compiler::product(extents_of(collect(source, ExprKind::Axis)))) <= 2 * stored;
  if (packable) {
    // ldmatrix takes lines along K. A thread that multiplies by itself takes vectors along M or N.
    operand.is_k_major = product.uses_matrix_unit() || which == 0;
    const bool is_ready = operand.value.kind() == ExprKind::Load &&
                          widest_access(operand, product.tile_type) * byte_size(product.tile_type) == kAccessBytes;
    if (!is_ready) pack(operand, product, plan);
  }

  operand.value = cast(product.tile_type, operand.value);
  choose_access(operand, target);
  operand.is_constant = std::ranges::all_of(collect(operand.value, ExprKind::Load),
                                            [&](const Expr& load) { return plan.buffers[load.id()].constant; });
  return operand;
}

Expr value_at(const MatrixOperand& operand, const ExprMap& batch, const Expr& mn_index, const Expr& k_index) {
  Exprs place = {mn_index, k_index};
  Expr& inner = place[operand.is_k_major ? 1 : 0];
  inner = inner + lane_axis(operand.width);
  return substitute(operand.value, with(batch, {operand.mn, operand.k}, place));
}

}  // namespace

Expr MatrixOperand::read(const ExprMap& batch, const Expr& mn_index, const Expr& k_index, const Expr& wanted) const {
  const Exprs extents = extents_of(Exprs{mn, k});
  const Expr inside = lt(mn_index, extents[0]) & lt(k_index, extents[1]);
  return predicated(value_at(*this, batch, mn_index, k_index), inside & wanted);
}

Expr MatrixOperand::read_within(const ExprMap& batch, const Expr& mn_index, const Expr& k_index) const {
  return predicated(value_at(*this, batch, mn_index, k_index), lt(k_index, extents_of({&k, 1})[0]));
}

MatrixOperand as_operand(const Expr& source, DType type, const Exprs& own, const Exprs& summed, const Target& target,
                         FreshNames& names) {
  MatrixOperand operand = flatten(cast(type, narrowest(source)), own, summed, names);
  choose_access(operand, target);
  return operand;
}

DType half_type_of(const Expr& first, const Expr& second) {
  const DType type = narrowest(first).type();
  return is_half(type) && narrowest(second).type() == type ? type : DType::F32;
}

WarpProducts warp_products(DType operands, bool may_round_to_tf32, const Target& target) {
  if (!find_matrix_instruction(target, MatrixUnit::Warp, operands, operands)) return WarpProducts::None;
  if (is_half(operands)) return WarpProducts::Half;
  if (may_round_to_tf32) return WarpProducts::Tf32;
  // Most GPUs without the wgmma multiply TF32 no faster than F32.
  return find_matrix_instruction(target, MatrixUnit::Warpgroup, DType::F16, DType::F16) ? WarpProducts::Split
                                                                                        : WarpProducts::None;
}

MatrixProduct as_matrix_product(const Contraction& group, const Target& target, Plan& plan) {
  MatrixProduct result{.axes = classify_axes(group), .sum_type = group.accumulator.type()};
  result.batch = product(extents_of(result.axes.batch));
  result.rows = product(extents_of(result.axes.rows));
  result.columns = product(extents_of(result.axes.columns));
  result.k = product(extents_of(group.inner));

  result.tile_type = result.sum_type;
  if (result.sum_type == DType::F32) {
    const DType type = half_type_of(group.lhs, group.rhs);
    if (is_half(type)) result.cooperative = cooperative_shape(target, type);
    const bool is_too_short = !is_half(type) && estimate(result.k) < kLeastF32K;
    if (!result.cooperative && !is_too_short) result.warp = warp_products(type, group.hints.may_round_to_tf32, target);
    if (result.uses_matrix_unit()) result.tile_type = type;
  }
  for (const int which : {0, 1}) result.operands[which] = describe_factor(which, group, result, target, plan);
  return result;
}

}  // namespace isorun::compiler::schedule
