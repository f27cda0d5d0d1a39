#include "compiler/emit/spirv/arithmetic.h"

#include <spirv/unified1/GLSL.std.450.h>

#include <array>
#include <cmath>

#include "base/error.h"

namespace isorun::compiler::emit::spirv {

Id Arithmetic::apply(ScalarOp op, DType result, DType operand, const Words& operands) {
  if (op == ScalarOp::Select) return select(result, operands[0], operands[1], operands[2]);
  if (const auto folded = fold(op, result, operand, operands)) return *folded;
  if (op == ScalarOp::Cast) return cast(result, operand, operands[0]);
  if (op == ScalarOp::Bitcast) return bitcast(result, operand, operands[0]);
  if (operand == DType::Bool) return on_bools(op, operands);
  return is_float(operand) ? on_floats(op, operand, operands) : on_integers(op, operand, operands);
}

std::optional<Id> Arithmetic::fold(ScalarOp op, DType result, DType operand, const Words& operands) {
  // The device chooses how MulAdd rounds, and must choose alike for constants.
  if (op == ScalarOp::MulAdd) return std::nullopt;
  std::array<Bits, 2> values{};
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto value = out_.constant_value(operand, operands[i]);
    if (!value) return std::nullopt;
    values[i] = *value;
  }
  return out_.constant(result, isorun::apply(op, result, operand, values[0], values[1]));
}

Id Arithmetic::select(DType type, Id condition, Id then, Id otherwise) {
  if (const auto known = out_.constant_value(DType::Bool, condition)) return *known != 0 ? then : otherwise;
  return out_.op(spv::OpSelect, out_.type(type), {condition, then, otherwise});
}

Id Arithmetic::with_number(ScalarOp op, Id x, int64_t number, DType type) {
  return apply(op, type, type, {x, out_.constant(type, static_cast<Bits>(number))});
}

Arithmetic::Sum Arithmetic::as_sum(Id x) const {
  const auto found = sums_.find(x);
  return found != sums_.end() ? found->second : Sum{x, 0};
}

Id Arithmetic::strict(Id id) {
  out_.decorate(id, spv::DecorationNoContraction);
  return id;
}

/// `x`, in a form that the driver cannot recognise.
Id Arithmetic::hide(DType type, Id x) {
  Words words = to_words(type, x);
  words[0] = out_.op(spv::OpBitwiseOr, out_.word_type(), {words[0], hidden_zero_});
  return from_words(type, words);
}

/// Drivers take x * 0 for 0, lavapipe even where it is told to be strict.
Words Arithmetic::hide_zeros(DType type, Words operands) {
  for (Id& x : operands) {
    if (const auto value = out_.constant_value(type, x); value && to_double(type, *value) == 0) x = hide(type, x);
  }
  return operands;
}

Id Arithmetic::is_nan(DType type, Id x) {
  if (keeps_nans_) return test(spv::OpIsNan, {x});
  const DType word = unsigned_of_size(type);
  const Id doubled = with_number(ScalarOp::Shl, bitcast(word, type, x), 1, word);
  return test(spv::OpUGreaterThan, {doubled, out_.constant(word, highest_value(type) << 1)});
}

Id Arithmetic::on_floats(ScalarOp op, DType type, const Words& x) {
  const Id result = out_.type(type);
  switch (op) {
    case ScalarOp::Add: return strict(out_.op(spv::OpFAdd, result, hide_zeros(type, x)));
    case ScalarOp::Sub:
      return strict(out_.op(spv::OpFSub, result, x[0] == x[1] ? Words{x[0], hide(type, x[1])} : hide_zeros(type, x)));
    case ScalarOp::Mul: return strict(out_.op(spv::OpFMul, result, hide_zeros(type, x)));
    case ScalarOp::Div: return strict(out_.op(spv::OpFDiv, result, hide_zeros(type, x)));
    case ScalarOp::Min:
    case ScalarOp::Max: {
      const Id beats = test(op == ScalarOp::Min ? spv::OpFOrdGreaterThan : spv::OpFOrdLessThan, x);
      const Id chosen = select(type, test(spv::OpLogicalOr, {beats, is_nan(type, x[1])}), x[1], x[0]);
      // A driver that may assume no NaN turns that choice into an instruction that drops one.
      return keeps_nans_ ? chosen : select(type, is_nan(type, x[0]), x[0], chosen);
    }
    case ScalarOp::Eq: return x[0] == x[1] ? test(spv::OpLogicalNot, {is_nan(type, x[0])}) : test(spv::OpFOrdEqual, x);
    case ScalarOp::Lt: return test(spv::OpFOrdLessThan, x);
    case ScalarOp::Le: return test(spv::OpFOrdLessThanEqual, x);
    case ScalarOp::Neg: return strict(out_.op(spv::OpFNegate, result, x));
    case ScalarOp::Abs: return out_.extended(GLSLstd450FAbs, result, x);
    case ScalarOp::Sqrt: return strict(out_.extended(GLSLstd450Sqrt, result, x));
    case ScalarOp::Floor: return out_.extended(GLSLstd450Floor, result, x);
    case ScalarOp::RoundEven: return round_even(type, x[0]);
    case ScalarOp::MulAdd: return strict(out_.extended(GLSLstd450Fma, result, hide_zeros(type, x)));
    default: internal_error("{} does not take floats", to_string(op));
  }
}

Id Arithmetic::round_even(DType type, Id x) {
  if (type != DType::F64) return out_.extended(GLSLstd450RoundEven, out_.type(type), {x});
  // Lavapipe truncates doubles when asked to round them.
  const auto on = [&](ScalarOp op, const Words& operands) { return on_floats(op, type, operands); };
  const Id half = out_.constant(type, from_double(type, 0.5));
  const Id size = on(ScalarOp::Abs, {x});
  const Id whole = on(ScalarOp::Floor, {size});
  const Id fraction = on(ScalarOp::Sub, {size, whole});
  const Id halved = on(ScalarOp::Mul, {whole, half});
  const Id is_odd = on(ScalarOp::Lt, {on(ScalarOp::Floor, {halved}), halved});
  const Id up = select(DType::Bool, is_odd, on(ScalarOp::Le, {half, fraction}), on(ScalarOp::Lt, {half, fraction}));
  const Id rounded = on(ScalarOp::Add, {whole, cast(type, DType::Bool, up)});
  Words words = to_words(type, rounded);
  const Id sign = with_number(ScalarOp::And, to_words(type, x)[1], 0x80000000, DType::U32);
  words[1] = apply(ScalarOp::Or, DType::U32, DType::U32, {words[1], sign});
  return from_words(type, words);
}

Id Arithmetic::on_integers(ScalarOp op, DType type, const Words& x) {
  const Id result = out_.type(type);
  const bool sign = is_signed(type);
  switch (op) {
    case ScalarOp::Add: return add(type, x[0], x[1]);
    case ScalarOp::Sub: return out_.op(spv::OpISub, result, x);
    case ScalarOp::Mul: return out_.op(spv::OpIMul, result, x);
    case ScalarOp::Div:
    case ScalarOp::Rem: return divide(op, type, x[0], x[1]);
    case ScalarOp::Min: return out_.extended(sign ? GLSLstd450SMin : GLSLstd450UMin, result, x);
    case ScalarOp::Max: return out_.extended(sign ? GLSLstd450SMax : GLSLstd450UMax, result, x);
    case ScalarOp::And: return bounded(out_.op(spv::OpBitwiseAnd, result, x), bits_of(x[0]) & bits_of(x[1]));
    case ScalarOp::Or: return out_.op(spv::OpBitwiseOr, result, x);
    case ScalarOp::Xor: return bounded(out_.op(spv::OpBitwiseXor, result, x), bits_of(x[0]) | bits_of(x[1]));
    case ScalarOp::Shl:
    case ScalarOp::Shr: return shift(op, type, x[0], x[1]);
    case ScalarOp::Eq: return test(spv::OpIEqual, x);
    case ScalarOp::Lt: return test(sign ? spv::OpSLessThan : spv::OpULessThan, x);
    case ScalarOp::Le: return test(sign ? spv::OpSLessThanEqual : spv::OpULessThanEqual, x);
    case ScalarOp::Neg: return on_integers(ScalarOp::Sub, type, {out_.constant(type, 0), x[0]});
    case ScalarOp::Abs: return sign ? out_.extended(GLSLstd450SAbs, result, x) : x[0];
    default: internal_error("{} does not take integers", to_string(op));
  }
}

Id Arithmetic::on_bools(ScalarOp op, const Words& x) {
  switch (op) {
    case ScalarOp::Min:
    case ScalarOp::And: return test(spv::OpLogicalAnd, x);
    case ScalarOp::Max:
    case ScalarOp::Or: return test(spv::OpLogicalOr, x);
    case ScalarOp::Xor: return test(spv::OpLogicalNotEqual, x);
    case ScalarOp::Eq: return test(spv::OpLogicalEqual, x);
    default: internal_error("{} does not take bools", to_string(op));
  }
}

Id Arithmetic::add(DType type, Id a, Id b) {
  if (out_.constant_value(type, a)) std::swap(a, b);
  const auto number = out_.constant_value(type, b);
  if (number == 0) return a;
  const Id result = out_.op(spv::OpIAdd, out_.type(type), {a, b});
  if (number && type == DType::I32) {
    // With a small offset, a sum that is a position in memory cannot have wrapped round.
    constexpr int64_t kLargestOffset = 1 << 20;
    const Sum sum = as_sum(a);
    const int64_t offset = sum.offset + static_cast<int64_t>(*number);
    if (std::abs(offset) <= kLargestOffset) sums_.emplace(result, Sum{sum.base, static_cast<int32_t>(offset)});
  }
  return result;
}

Id Arithmetic::divide(ScalarOp op, DType type, Id a, Id b) {
  const Id result = out_.type(type);
  const bool sign = is_signed(type);
  const bool is_64_bit = bit_width(type) == 64;
  const auto equals = [&](Bits bits) { return apply(ScalarOp::Eq, DType::Bool, type, {b, out_.constant(type, bits)}); };
  Id special = equals(0);
  if (sign) special = apply(ScalarOp::Or, DType::Bool, DType::Bool, {special, equals(~Bits{0})});
  const Id divisor = select(type, special, out_.constant(type, 1), b);
  // Vulkan leaves OpSRem undefined for negative operands.
  if (op == ScalarOp::Rem && !sign && !is_64_bit) return out_.op(spv::OpUMod, result, {a, divisor});

  Id quotient = out_.op(sign ? spv::OpSDiv : spv::OpUDiv, result, {a, divisor});
  // NVIDIA's driver 580 can go wrong in adding a constant to what it recognises as a 64-bit remainder.
  if (is_64_bit) quotient = hide(type, quotient);
  if (op == ScalarOp::Rem) return out_.op(spv::OpISub, result, {a, out_.op(spv::OpIMul, result, {quotient, divisor})});
  if (divisor == b) return quotient;
  return select(type, special, sign ? out_.op(spv::OpIMul, result, {a, b}) : out_.constant(type, 0), quotient);
}

Id Arithmetic::shift(ScalarOp op, DType type, Id x, Id count) {
  if (out_.constant_value(type, count) == 0) return x;
  const bool extends = op == ScalarOp::Shr && is_signed(type);
  const spv::Op opcode = op == ScalarOp::Shl ? spv::OpShiftLeftLogical
                         : extends           ? spv::OpShiftRightArithmetic
                                             : spv::OpShiftRightLogical;
  if (bits_of(count) < bit_width(type)) return out_.op(opcode, out_.type(type), {x, count});

  const DType count_type = unsigned_of_size(type);
  const Id last = out_.constant(type, bit_width(type) - 1);
  const Id shifted = out_.op(opcode, out_.type(type), {x, apply(ScalarOp::Min, count_type, count_type, {count, last})});
  if (extends) return shifted;
  return select(type, apply(ScalarOp::Le, DType::Bool, count_type, {count, last}), shifted, out_.constant(type, 0));
}

Bits Arithmetic::bits_of(Id x) const {
  const auto found = possible_bits_.find(x);
  return found != possible_bits_.end() ? found->second : out_.constant_value(DType::U64, x).value_or(~Bits{0});
}

Id Arithmetic::bounded(Id x, Bits possible) {
  if (possible < 64) possible_bits_.emplace(x, possible);
  return x;
}

Id Arithmetic::cast(DType to, DType from, Id x) {
  if (to == from) return x;
  const Id result = out_.type(to);
  // Drivers drop a conversion there and back unless it is strict; NVIDIA's drops one by way of F16 even then.
  const auto convert = [&](spv::Op opcode, Id type, Id value) { return strict(out_.op(opcode, type, {value})); };
  if (from == DType::F16) return convert(spv::OpFConvert, result, out_.op(spv::OpBitcast, out_.half_type(), {x}));
  if (to == DType::F16) {
    const Id half = convert(spv::OpFConvert, out_.half_type(), x);
    return halves_.emplace(hide(to, from_half(half)), half).first->first;
  }
  if (from == DType::Bool) return select(to, x, out_.constant(to, from_int(to, 1)), out_.constant(to, 0));
  if (to == DType::Bool) {
    return test(is_float(from) ? spv::OpFUnordNotEqual : spv::OpINotEqual, {x, out_.constant(from, 0)});
  }
  if (is_float(from)) return is_float(to) ? convert(spv::OpFConvert, result, x) : saturate(to, from, x);
  if (is_float(to)) return convert(is_signed(from) ? spv::OpConvertSToF : spv::OpConvertUToF, result, x);
  if (bit_width(to) == bit_width(from)) return x;
  const Id resized = out_.op(is_signed(from) ? spv::OpSConvert : spv::OpUConvert, result, {x});
  // Mesa 22 wrongly folds the comparison of a constant with what it knows to be a widened i32.
  return from == DType::I32 && bit_width(to) == 64 ? hide(to, resized) : resized;
}

std::optional<Id> Arithmetic::half_behind(Id x) const {
  const auto found = halves_.find(x);
  return found != halves_.end() ? std::optional(found->second) : std::nullopt;
}

Id Arithmetic::from_half(Id half) {
  return halves_.emplace(out_.op(spv::OpBitcast, out_.type(DType::F16), {half}), half).first->first;
}

Id Arithmetic::saturate(DType to, DType from, Id x) {
  const auto bound = [&](double value) { return out_.constant(from, from_double(from, value)); };
  const Id too_high = test(spv::OpFOrdGreaterThanEqual, {x, bound(std::ldexp(1.0, bit_width(to) - is_signed(to)))});
  const Id lowest = bound(to_double(to, lowest_value(to)));
  const Id too_low = test(spv::OpFOrdLessThan, {x, lowest});
  const Id unusable = test(spv::OpLogicalOr, {too_high, is_nan(from, x)});
  const Id safe = select(from, too_low, lowest, select(from, unusable, bound(0), x));
  const Id converted = out_.op(is_signed(to) ? spv::OpConvertFToS : spv::OpConvertFToU, out_.type(to), {safe});
  return select(to, too_high, out_.constant(to, highest_value(to)), converted);
}

Id Arithmetic::bitcast(DType to, DType from, Id x) {
  return out_.type(to) == out_.type(from) ? x : out_.op(spv::OpBitcast, out_.type(to), {x});
}

Words Arithmetic::to_words(DType type, Id x) {
  if (byte_size(type) < 4) return {cast(DType::U32, type == DType::Bool ? type : unsigned_of_size(type), x)};
  if (byte_size(type) == 4) return {bitcast(DType::U32, type, x)};
  const Id pair = out_.op(spv::OpBitcast, out_.word_type(2), {x});
  return {out_.op(spv::OpCompositeExtract, out_.word_type(), {pair, 0}),
          out_.op(spv::OpCompositeExtract, out_.word_type(), {pair, 1})};
}

Id Arithmetic::from_words(DType type, const Words& words) {
  if (byte_size(type) < 4) return cast(type == DType::Bool ? type : unsigned_of_size(type), DType::U32, words[0]);
  if (byte_size(type) == 4) return bitcast(type, DType::U32, words[0]);
  return out_.op(spv::OpBitcast, out_.type(type), {out_.op(spv::OpCompositeConstruct, out_.word_type(2), words)});
}

}  // namespace isorun::compiler::emit::spirv
