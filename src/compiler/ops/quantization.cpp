#include "compiler/ops/quantization.h"

#include <algorithm>

#include "compiler/ops/conversion.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/matmul.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::ops {
namespace {

bool is_known_zero(Builder& b, const Tensor& x) {
  if (!x.defined()) return true;
  const std::optional<Exprs> known = b.known_elements(x);
  return known && std::ranges::all_of(*known, [](const Expr& e) { return e.is_constant() && e.bits() == 0; });
}

/// The zero point, checked against the tensor it describes; undefined if it changes nothing.
Tensor useful_zero_point(Builder& b, const Tensor& zero_point, DType type, const Shape& shape) {
  if (!zero_point.defined()) return {};
  require_type(zero_point, type, "the zero point");
  require_broadcastable(b, zero_point.shape, shape);
  return is_known_zero(b, zero_point) ? Tensor() : zero_point;
}

/// Quantises `steps`, which gives each element as a multiple of the scale.
Tensor round_steps(Builder& b, const Shape& shape, const Tensor& zero_point, DType type, bool saturate,
                   FunctionRef<Expr(const Position&)> steps) {
  if (type == DType::Bool) user_error("cannot quantise to bool");
  const Tensor zero = useful_zero_point(b, zero_point, type, shape);
  return b.map(shape, [&](const Position& p) {
    Expr value = widen(steps(p));
    if (is_integer(type)) value = round_even(value);
    if (zero.defined()) value = value + cast(value.type(), broadcast_at(b, zero, shape, p));
    if (is_float(type)) return saturate && is_storage_only(type) ? saturating_cast(type, value) : cast(type, value);
    if (!is_storage_only(type)) return cast(type, value);
    const auto limit = [&](Bits bits) { return like(value, to_double(type, bits)); };
    return cast(type, cast(compute_type(type), clamp(value, limit(lowest_value(type)), limit(highest_value(type)))));
  });
}

Expr unpack(const Tensor& bytes, const Position& row, const Expr& place, int64_t bits) {
  const int64_t per_byte = 8 / bits;
  const Expr byte = cast(DType::I32, bytes.at(joined(row, {floor_div(place, per_byte)})));
  return (byte >> cast(DType::I32, floor_mod(place, per_byte) * bits)) & ((1 << bits) - 1);
}

}  // namespace

Tensor along_axis(Builder& b, const Tensor& parameter, const Shape& shape, int64_t axis, int64_t block) {
  if (!parameter.defined()) return {};
  if (block < 0 || block > INT32_MAX) user_error("a block size of {} is out of range", block);
  const int rank = static_cast<int>(shape.size());
  const bool fits_axis = axis >= -rank && axis < rank;
  if (parameter.elements().as_int() == 1 || !fits_axis) {
    b.check(eq(parameter.elements(), 1), "axis {} is out of range for {} dimensions", {axis, rank});
    return reshape(b, parameter, {});
  }
  const int along = normalize_axis(axis, rank);
  if (block == 0) {
    require_rank(parameter, 1, "a scale or zero point");
    return reshape(b, parameter, joined(parameter.shape, Shape(rank - 1 - along, 1)));
  }
  require_shape(b, parameter, replaced(shape, along, ceil_div(shape[along], block)), "a scale or zero point");
  return b.map(shape, [&](const Position& p) { return parameter.at(replaced(p, along, floor_div(p[along], block))); });
}

Tensor quantize(Builder& b, const Tensor& x, const Quantization& how, DType type, bool saturate) {
  require_number(x, "the input");
  require_broadcastable(b, how.scale.shape, x.shape);
  // A power of two has no digits to round a quotient to.
  const bool has_digits = is_float(how.scale.type) && how.scale.type != DType::F8E8M0;
  const DType precision = has_digits ? how.scale.type : DType::F32;
  return round_steps(b, x.shape, how.zero_point, type, saturate, [&](const Position& p) {
    return cast(precision, x.at(p)) / cast(precision, broadcast_at(b, how.scale, x.shape, p));
  });
}

Tensor dequantize(Builder& b, const Tensor& x, const Quantization& how, DType type) {
  require_number(x, "the input");
  require_float(how.scale, "the scale");
  require_broadcastable(b, how.scale.shape, x.shape);
  const Tensor zero = useful_zero_point(b, how.zero_point, x.type, x.shape);
  const DType wide = compute_type(how.scale.type);
  return b.map(x.shape, [&](const Position& p) {
    Expr steps = cast(wide, x.at(p));
    if (zero.defined()) steps = steps - cast(wide, broadcast_at(b, zero, x.shape, p));
    return cast(type, steps * cast(wide, broadcast_at(b, how.scale, x.shape, p)));
  });
}

Quantized quantize_dynamically(Builder& b, const Tensor& x) {
  require_float(x, "the input");
  const Tensor wide = widen(b, x);
  const auto combine = [](const Exprs& first, const Exprs& second) {
    return Exprs{min(first[0], second[0]), max(first[1], second[1])};
  };
  const Exprs init{tensor::identity_of(ScalarOp::Min, wide.type), tensor::identity_of(ScalarOp::Max, wide.type)};
  const Tensors ends = b.reduce({}, x.shape, {init, combine},
                                [&](const Position&, const Position& p) { return Exprs{wide.at(p), wide.at(p)}; });
  const Tensor scale = binary(b, ends[0], ends[1], [](const Expr& least, const Expr& greatest) {
    const Expr span = max(greatest, 0) - min(least, 0);
    return select(eq(span, 0), like(span, 1), span / UINT8_MAX);
  });
  const Tensor zero_point = binary(b, ends[0], scale, [](const Expr& least, const Expr& step) {
    return cast(DType::U8, round_even(-min(least, 0) / step));
  });
  return {quantize(b, x, {scale, zero_point}, DType::U8), {scale, zero_point}};
}

Tensor centered(Builder& b, const Tensor& x, const Tensor& zero_point) {
  require_integer(x, "each operand");
  if (bit_width(x.type) > 8) user_error("a quantised operand has at most 8 bits, and this is {}", to_string(x.type));
  const Tensor zero = useful_zero_point(b, zero_point, x.type, x.shape);
  if (!zero.defined()) return widen(b, x);
  return b.map(x.shape, [&](const Position& p) {
    return cast(DType::I16, x.at(p)) - cast(DType::I16, broadcast_at(b, zero, x.shape, p));
  });
}

Tensor rescale(Builder& b, const Tensor& sums, const Tensor& first_scale, const Tensor& second_scale) {
  const Tensor first = widen(b, first_scale);
  const Tensor scale = binary(b, first, widen(b, second_scale), std::multiplies<Expr>());
  return dequantize(b, sums, {scale, {}}, scale.type);
}

Tensor requantize(Builder& b, const Tensor& sums, const Tensor& first_scale, const Tensor& second_scale,
                  const Quantization& result, DType type) {
  const Tensor factor = elementwise(b, {first_scale, second_scale, result.scale}, [](const Exprs& scales) {
    return cast(DType::F32, scales[0]) * cast(DType::F32, scales[1]) / cast(DType::F32, scales[2]);
  });
  require_broadcastable(b, factor.shape, sums.shape);
  return round_steps(b, sums.shape, result.zero_point, type, true, [&](const Position& p) {
    return cast(DType::F32, sums.at(p)) * broadcast_at(b, factor, sums.shape, p);
  });
}

void PackedBlocks::validate(Builder& b, const Expr& length) const {
  if (bits != 2 && bits != 4 && bits != 8) user_error("elements must have 2, 4 or 8 bits, not {}", bits);
  if (block < 1 || block > INT32_MAX) user_error("a block size of {} is out of range", block);
  require_type(data, DType::U8, "the packed data");
  require_min_rank(data, 1, "the packed data");
  require_float(scales, "the scales");
  b.check(le(length * bits, data.shape.back() * 8), "{} bytes cannot hold {} elements", {data.shape.back(), length});
  const Shape rows = erased(data.shape, data.rank() - 1);
  const Expr blocks = ceil_div(length, block);
  require_shape(b, scales, joined(rows, {blocks}), "the scales");
  if (members.defined()) {
    require_integer(members, "the block indices");
    require_rank(members, 1, "the block indices");
    b.check(le(length, members.shape[0]), "there are {} block indices for {} elements", {members.shape[0], length});
    check_between(b, members, 0, blocks - 1, "block index");
  }
  if (!zero_points.defined()) return;
  if (!is_float(zero_points.type)) require_type(zero_points, DType::U8, "the zero points");
  const Expr per_row = is_float(zero_points.type) ? blocks : ceil_div(blocks * bits, 8);
  require_shape(b, zero_points, joined(rows, {per_row}), "the zero points");
}

Expr PackedBlocks::at(const Position& row, const Expr& place) const {
  const Expr which = members.defined() ? safe_index(members.at({place}), scales.shape.back()) : floor_div(place, block);
  const Expr scale = widen(scales.at(joined(row, {which})));
  const Expr zero = !zero_points.defined()       ? Expr(1 << (bits - 1))
                    : is_float(zero_points.type) ? zero_points.at(joined(row, {which}))
                                                 : unpack(zero_points, row, which, bits);
  return (cast(scale.type(), unpack(data, row, place, bits)) - cast(scale.type(), zero)) * scale;
}

Tensor matmul_packed(Builder& b, const Tensor& x, const PackedBlocks& weights, const ContractionHints& hints) {
  require_float(x, "the input");
  require_min_rank(x, 1, "the input");
  require_rank(weights.data, 2, "the weights");
  weights.validate(b, x.shape.back());
  const int last = x.rank() - 1;
  return b.contract(
      sum_type(x.type), replaced(x.shape, last, weights.data.shape[0]), {x.shape[last]},
      [&](const Position& p, const Position& k) {
        return Exprs{x.at(replaced(p, last, k[0])), weights.at({p[last]}, k[0])};
      },
      hints);
}

}  // namespace isorun::compiler::ops
