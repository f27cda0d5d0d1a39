#include "compiler/schedule/gpu/operand.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/generators.h"
#include "format/target/reproducible.h"

namespace isorun::compiler::schedule {
namespace {

constexpr int kAccessBytes = 16;
/// Threads finish a shorter sum of F32 products sooner than the matrix unit.
constexpr int kLeastF32K = 32;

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

MatrixOperand flatten(const Expr& source, const Exprs& own, const Exprs& summed, FreshNames& names) {
  MatrixOperand operand{.mn = names.axis(product(extents_of(own))),
                        .k = names.axis(product(extents_of(summed))),
                        .is_k_major = stride_along(source, summed) <= stride_along(source, own),
                        .source = source,
                        .own = own,
                        .summed = summed};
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

MatrixOperand describe_factor(int which, const Contraction& group, const MatrixProduct& product, bool may_pack,
                              const Target& target, Plan& plan) {
  const Expr source = narrowest(which == 0 ? group.lhs : group.rhs);
  MatrixOperand operand =
      flatten(source, which == 0 ? product.axes.rows : product.axes.columns, group.inner, plan.names);

  const bool has_bytes = is_byte(product.tile_type);
  const bool may_copy = may_pack && !repeats_elements(operand, plan.buffers);
  const bool packable = may_copy && is_packable(plan.buffers, source) && product.k.is_constant() &&
                        (which == 0 ? product.rows : product.columns).is_constant();
  // ldmatrix takes lines along K, and cannot transpose bytes. A thread that multiplies by itself takes vectors along M
  // or N.
  const bool is_misplaced = has_bytes && !operand.is_k_major;
  // A matrix that many tiles would each gather element by element is gathered once.
  constexpr int64_t kManyUses = 256;
  constexpr double kLeastProducts = 1 << 29;
  const int64_t uses = estimate(which == 0 ? product.columns : product.rows);
  const bool is_scattered = may_copy && !packable && is_half(product.tile_type) && uses >= kManyUses &&
                            static_cast<double>(estimate(product.rows * product.columns)) *
                                    static_cast<double>(estimate(product.batch * product.k)) >=
                                kLeastProducts &&
                            std::min(stride_along(source, operand.own), stride_along(source, group.inner)) > 1;
  if (packable || has_bytes || is_scattered) operand.is_k_major = product.uses_matrix_unit() || has_bytes || which == 0;
  if (packable || is_scattered || (is_misplaced && may_copy)) {
    const DType type = is_matrix_fp8(source.type()) ? source.type() : product.tile_type;
    const bool is_ready =
        operand.value.kind() == ExprKind::Load && widest_access(operand, type) * byte_size(type) == kAccessBytes;
    if (!is_ready) make_plain(operand, target, plan);
  }

  if (!has_bytes) operand.value = cast(product.tile_type, operand.value);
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

Expr narrowest(const Expr& e) {
  if (!e.is(ScalarOp::Cast)) return e;
  const DType from = operand_type(e);
  const bool is_exact = is_byte(from) ? e.type() == DType::I16 || e.type() == DType::I32
                                      : (is_half(from) && e.type() == DType::F32) ||
                                            (is_matrix_fp8(from) && (e.type() == DType::F32 || is_half(e.type())));
  return is_exact ? narrowest(e.operand(0)) : e;
}

bool repeats_elements(const MatrixOperand& operand, const Buffers& buffers) {
  int64_t stored = 0;
  for (const Expr& load : collect(operand.source, ExprKind::Load)) stored += estimate(buffers[load.id()].elements);
  return estimate(product(extents_of(collect(operand.source, ExprKind::Axis)))) > 2 * stored;
}

void add_copy(Exprs axes, const Store& store, const Target& target, Plan& plan) {
  std::erase_if(axes, [](const Expr& axis) { return axis.is_constant(); });
  add_launches(Rows{.buffers = plan.buffers, .axes = axes, .stages = {{.stores = {store}}}}, target, plan);
}

void make_plain(MatrixOperand& operand, const Target& target, Plan& plan) {
  const Expr value = narrowest(operand.value);
  Exprs axes = collect(value, ExprKind::Axis);
  std::erase_if(axes, [&](const Expr& axis) { return axis == operand.mn || axis == operand.k; });

  Expr& inner = operand.is_k_major ? operand.k : operand.mn;
  const Expr length = extents_of({&inner, 1})[0];
  const Expr padded = plan.names.axis(round_up(length, kAccessBytes / byte_size(value.type())));
  const Expr element = predicated(substitute(value, {&inner, 1}, {&padded, 1}), lt(padded, length));
  inner = padded;
  axes.insert(axes.end(), {operand.is_k_major ? operand.mn : operand.k, inner});

  const Expr address = linearize(axes, extents_of(axes));
  const Expr elements = product(extents_of(axes));
  const bool is_weight = elements.is_constant() && is_packable(plan.buffers, element);
  const int buffer = is_weight ? plan.add_packing(axes, element) : plan.add_temporary(value.type(), elements);
  if (!is_weight) add_copy(axes, {buffer, address, element}, target, plan);
  operand.source = operand.value = cast(operand.value.type(), plan.load(buffer, address));
  operand.own = {operand.mn};
  operand.summed = {operand.k};
}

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
  const std::array types = {narrowest(first).type(), narrowest(second).type()};
  // Either 16-bit type holds every 8-bit float.
  if (std::ranges::all_of(types, is_matrix_fp8)) return DType::F16;
  const DType type = types[is_matrix_fp8(types[0]) ? 1 : 0];
  return is_half(type) && std::ranges::all_of(types, [&](DType each) { return each == type || is_matrix_fp8(each); })
             ? type
             : DType::F32;
}

WarpProducts warp_products(DType operands, bool may_round_to_tf32, const Target& target) {
  if (!find_matrix_instruction(target, MatrixUnit::Warp, operands, operands)) return WarpProducts::None;
  if (operands != DType::F32) return WarpProducts::Whole;
  if (may_round_to_tf32) return WarpProducts::Tf32;
  // Most GPUs without the wgmma multiply TF32 no faster than F32.
  return find_matrix_instruction(target, MatrixUnit::Warpgroup, DType::F16, DType::F16) ? WarpProducts::Split
                                                                                        : WarpProducts::None;
}

MatrixProduct as_matrix_product(const Contraction& group, const Target& target, Plan& plan, bool may_pack) {
  MatrixProduct result{.axes = classify_axes(group), .sum_type = group.accumulator.type()};
  result.batch = product(extents_of(result.axes.batch));
  result.rows = product(extents_of(result.axes.rows));
  result.columns = product(extents_of(result.axes.columns));
  result.k = product(extents_of(group.inner));

  result.tile_type = result.sum_type;
  // Matrix units round their sums of floats in ways of their own.
  if (result.sum_type == DType::F32 && !is_reproducible(target)) {
    const DType type = half_type_of(group.lhs, group.rhs);
    if (is_half(type)) result.cooperative = cooperative_shape(target, type);
    const bool is_too_short = !is_half(type) && estimate(result.k) < kLeastF32K;
    if (!result.cooperative && !is_too_short) result.warp = warp_products(type, group.hints.may_round_to_tf32, target);
    if (result.uses_matrix_unit()) result.tile_type = type;
  }
  const DType lhs = narrowest(group.lhs).type();
  if (result.sum_type == DType::I32 && narrowest(group.rhs).type() == DType::I8 && multiplies_bytes(target, lhs)) {
    result.tile_type = DType::I8;
    if (lhs == DType::I8) result.cooperative = cooperative_shape(target, lhs);
    if (!result.cooperative) result.warp = warp_products(DType::I8, false, target);
  }
  for (const int which : {0, 1}) result.operands[which] = describe_factor(which, group, result, may_pack, target, plan);
  return result;
}

}  // namespace isorun::compiler::schedule
