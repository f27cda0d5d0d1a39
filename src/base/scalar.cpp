#include "base/scalar.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"
#include "base/small_float.h"

namespace isorun {
namespace {

constexpr std::array<std::string_view, kScalarOpCount> kNames = {
    "add", "sub", "mul", "div", "rem", "min",  "max",   "and",        "or",      "xor",    "shl",  "shr",
    "eq",  "lt",  "le",  "neg", "abs", "sqrt", "floor", "round_even", "mul_add", "select", "cast", "bitcast"};

Bits wrap(DType type, Bits bits) {
  const int unused = 64 - bit_width(type);
  return is_signed(type) ? static_cast<Bits>(static_cast<int64_t>(bits << unused) >> unused) : bits << unused >> unused;
}

Bits bits_of(float value) { return std::bit_cast<uint32_t>(value); }
Bits bits_of(double value) { return std::bit_cast<uint64_t>(value); }
float float_of(Bits bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }
double double_of(Bits bits) { return std::bit_cast<double>(bits); }

/// Processors differ in the NaN that they make.
template <typename Float>
Bits computed(Float value) {
  return bits_of(std::isnan(value) ? std::numeric_limits<Float>::quiet_NaN() : value);
}

template <typename Float>
Bits apply_float(ScalarOp op, Float a, Float b, Float c) {
  switch (op) {
    case ScalarOp::Add: return computed(a + b);
    case ScalarOp::Sub: return computed(a - b);
    case ScalarOp::Mul: return computed(a * b);
    case ScalarOp::Div: return computed(a / b);
    case ScalarOp::Min: return bits_of(b < a || std::isnan(b) ? b : a);
    case ScalarOp::Max: return bits_of(a < b || std::isnan(b) ? b : a);
    case ScalarOp::Eq: return a == b;
    case ScalarOp::Lt: return a < b;
    case ScalarOp::Le: return a <= b;
    case ScalarOp::Neg: return bits_of(-a);
    case ScalarOp::Abs: return bits_of(std::fabs(a));
    case ScalarOp::Sqrt: return computed(std::sqrt(a));
    case ScalarOp::Floor: return bits_of(std::floor(a));
    case ScalarOp::RoundEven: return bits_of(std::nearbyint(a));
    case ScalarOp::MulAdd: return computed(std::fma(a, b, c));
    default: internal_error("{} does not take floats", to_string(op));
  }
}

Bits apply_integer(ScalarOp op, DType type, Bits a, Bits b) {
  const bool has_sign = is_signed(type);
  const auto x = static_cast<int64_t>(a);
  const auto y = static_cast<int64_t>(b);
  const bool less = has_sign ? x < y : a < b;
  const bool oversize = b >= static_cast<Bits>(bit_width(type));
  switch (op) {
    case ScalarOp::Add: return a + b;
    case ScalarOp::Sub: return a - b;
    case ScalarOp::Mul: return a * b;
    case ScalarOp::Div:
      if (b == 0) return 0;
      if (!has_sign) return a / b;
      return y == -1 ? -a : static_cast<Bits>(x / y);
    case ScalarOp::Rem:
      if (b == 0 || (has_sign && y == -1)) return 0;
      return has_sign ? static_cast<Bits>(x % y) : a % b;
    case ScalarOp::Min: return less ? a : b;
    case ScalarOp::Max: return less ? b : a;
    case ScalarOp::And: return a & b;
    case ScalarOp::Or: return a | b;
    case ScalarOp::Xor: return a ^ b;
    case ScalarOp::Shl: return oversize ? 0 : a << b;
    case ScalarOp::Shr:
      if (has_sign) return static_cast<Bits>(x >> (oversize ? 63 : b));
      return oversize ? 0 : a >> b;
    case ScalarOp::Eq: return a == b;
    case ScalarOp::Lt: return less;
    case ScalarOp::Le: return less || a == b;
    case ScalarOp::Neg: return -a;
    case ScalarOp::Abs: return has_sign && x < 0 ? -a : a;
    default: internal_error("{} does not take integers", to_string(op));
  }
}

Bits convert(DType to, DType from, Bits bits) {
  if (is_float(from)) return from_double(to, to_double(from, bits));
  if (to == DType::Bool) return bits != 0;
  if (!is_float(to)) return wrap(to, bits);
  if (to == DType::F64) return bits_of(to_double(from, bits));
  // Integers reach the small float types by way of F32, as they do on devices.
  return from_double(to, is_signed(from) ? static_cast<float>(static_cast<int64_t>(bits)) : static_cast<float>(bits));
}

}  // namespace

int arity(ScalarOp op) {
  using enum ScalarOp;
  if (op == MulAdd || op == Select) return 3;
  return op == Neg || op == Abs || op == Sqrt || op == Floor || op == RoundEven || op == Cast || op == Bitcast ? 1 : 2;
}

bool is_atomic(ScalarOp op) {
  using enum ScalarOp;
  return op == Add || op == Min || op == Max || op == And || op == Or;
}

std::string_view to_string(ScalarOp op) { return kNames[static_cast<size_t>(op)]; }

Bits apply(ScalarOp op, DType result, DType operand, Bits a, Bits b, Bits c) {
  if (op == ScalarOp::Select) return a != 0 ? b : c;
  if (op == ScalarOp::Cast) return result == operand ? a : convert(result, operand, a);
  if (op == ScalarOp::Bitcast) return wrap(result, a);
  if (operand == DType::F32) return apply_float(op, float_of(a), float_of(b), float_of(c));
  if (operand == DType::F64) return apply_float(op, double_of(a), double_of(b), double_of(c));
  return wrap(result, apply_integer(op, operand, a, b));
}

Bits from_double(DType type, double value) {
  if (type == DType::F64) return bits_of(value);
  if (type == DType::F32) return bits_of(static_cast<float>(value));
  if (is_float(type)) return encode_small_float(type, value);
  if (type == DType::Bool) return value != 0;
  if (std::isnan(value)) return 0;
  if (value <= to_double(type, lowest_value(type))) return lowest_value(type);
  if (value >= to_double(type, highest_value(type))) return highest_value(type);
  return is_signed(type) ? static_cast<Bits>(static_cast<int64_t>(value)) : static_cast<Bits>(value);
}

Bits from_int(DType type, int64_t value) { return convert(type, DType::I64, static_cast<Bits>(value)); }

double to_double(DType type, Bits bits) {
  if (type == DType::F64) return double_of(bits);
  if (type == DType::F32) return float_of(bits);
  if (is_float(type)) return decode_small_float(type, bits);
  return is_signed(type) ? static_cast<double>(static_cast<int64_t>(bits)) : static_cast<double>(bits);
}

Bits lowest_value(DType type) {
  if (type == DType::F8E8M0) return 0;
  if (is_float(type)) return from_double(type, -to_double(type, highest_value(type)));
  return is_signed(type) ? ~highest_value(type) : 0;
}

Bits highest_value(DType type) {
  if (!is_float(type)) return ~Bits{0} >> (64 - bit_width(type) + (is_signed(type) ? 1 : 0));
  const Bits infinity = from_double(type, HUGE_VAL);
  return std::isnan(to_double(type, infinity)) ? float_format(type).largest() : infinity;
}

Bits load_scalar(DType type, const std::byte* address) {
  static_assert(std::endian::native == std::endian::little);
  Bits bits = 0;
  std::memcpy(&bits, address, byte_size(type));
  return type == DType::Bool ? bits != 0 : wrap(type, bits);
}

void store_scalar(DType type, Bits bits, std::byte* address) { std::memcpy(address, &bits, byte_size(type)); }

std::string scalar_to_string(DType type, Bits bits) {
  if (type == DType::Bool) return bits != 0 ? "true" : "false";
  if (type == DType::F64) return format("{}", double_of(bits));
  if (is_float(type)) return format("{}", static_cast<float>(to_double(type, bits)));
  return is_signed(type) ? format("{}", static_cast<int64_t>(bits)) : format("{}", bits);
}

}  // namespace isorun
