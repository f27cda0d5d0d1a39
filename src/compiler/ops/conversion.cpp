#include "compiler/ops/conversion.h"

#include "base/small_float.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::ops {

Expr saturating_cast(DType type, const Expr& x) {
  const Expr wide = cast(x.type() == DType::F64 ? DType::F64 : DType::F32, x);
  const double largest = decode_small_float(type, float_format(type).largest());
  return cast(type, clamp(wide, like(wide, -largest), like(wide, largest)));
}

Expr wrapping_cast(DType type, const Expr& x) {
  if (bit_width(type) < 32) return cast(type, cast(DType::I32, x));
  if (is_signed(type)) return cast(type, x);
  const Expr through_signed = cast(type, cast(DType::I64, x));
  return type == DType::U32 ? through_signed : select(lt(x, 0), through_signed, cast(type, x));
}

Expr to_power_of_two(const Expr& x, Rounding rounding, bool saturate) {
  // F8E8M0 is the exponent field of F32, so adding to the fraction rounds.
  constexpr int kFractionBits = 23;
  constexpr int kNan = 255;
  const Expr value = abs(cast(DType::F32, x));
  const int carry = rounding == Rounding::Up        ? (1 << kFractionBits) - 1
                    : rounding == Rounding::Nearest ? 1 << (kFractionBits - 1)
                                                    : 0;
  const Expr smallest = constant(DType::F32, 0x1p-127);
  const Expr rounded = min((bitcast(DType::U32, value) + carry) >> kFractionBits, saturate ? kNan - 1 : kNan);
  const Expr exponent = select(le(value, smallest), 0, rounded);
  const Expr is_lost = saturate ? math::is_nan(value) : !ge(value, smallest);
  return bitcast(DType::F8E8M0, cast(DType::U8, select(is_lost, kNan, exponent)));
}

Expr reinterpret(DType type, const Expr& x) {
  const auto width = [](DType t) { return t == DType::Bool ? 8 : bit_width(t); };
  if (width(type) != width(x.type())) {
    user_error("{} and {} do not have the same number of bits", to_string(x.type()), to_string(type));
  }
  if (width(type) > 8) return bitcast(type, x);
  // Integers of a byte or less are stored extended, so they go through Cast, which wraps.
  const Expr byte = is_float(x.type()) ? bitcast(DType::U8, x) : cast(DType::U8, x);
  return is_float(type) ? bitcast(type, byte & ((1 << width(type)) - 1)) : cast(type, byte);
}

}  // namespace isorun::compiler::ops
