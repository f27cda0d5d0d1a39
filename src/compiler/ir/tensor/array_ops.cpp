#include "compiler/ir/tensor/array_ops.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <type_traits>

namespace isorun::compiler::tensor {
namespace {

template <typename T>
T element(const std::byte* array, size_t i) {
  T value;
  std::memcpy(&value, array + i * sizeof(T), sizeof(T));
  return value;
}

template <typename Out, typename Value>
[[gnu::always_inline]] inline void fill_each(std::byte* __restrict out, size_t count, Value value) {
  for (size_t i = 0; i < count; ++i) {
    const auto result = static_cast<Out>(value(i));
    std::memcpy(out + i * sizeof(Out), &result, sizeof(Out));
  }
}

#ifdef __x86_64__
/// The baseline has no fused multiply-add, and cannot shift each lane by its own count.
template <typename Out, typename Value>
[[gnu::target("avx2,fma"), gnu::flatten]] void fill_with_avx2(std::byte* __restrict out, size_t count, Value value) {
  fill_each<Out>(out, count, value);
}
#endif

/// Stores `value(i)` at each place of the result. Returns true, which the callers below pass on as "handled".
template <typename Out, typename Value>
bool fill(const ArrayOp& call, Value value) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    fill_with_avx2<Out>(call.out, call.count, value);
    return true;
  }
#endif
  fill_each<Out>(call.out, call.count, value);
  return true;
}

template <typename T, typename Out = T, typename Function>
bool unary(const ArrayOp& call, Function function) {
  return fill<Out>(call, [function, a = call.in[0]](size_t i) { return function(element<T>(a, i)); });
}

template <typename T, typename Out = T, typename Function>
bool binary(const ArrayOp& call, Function function) {
  if (call.is_second_uniform && call.count > 0)
    return unary<T, Out>(call, [function, b = element<T>(call.in[1], 0)](T a) { return function(a, b); });
  return fill<Out>(call,
                   [function, in = call.in](size_t i) { return function(element<T>(in[0], i), element<T>(in[1], i)); });
}

/// Calls `use` with a value of the unsigned type that is as large as `type`.
template <typename Use>
bool with_word(DType type, Use use) {
  switch (byte_size(type)) {
    case 1: return use(uint8_t{});
    case 2: return use(uint16_t{});
    case 4: return use(uint32_t{});
    default: return use(uint64_t{});
  }
}

/// Calls `use` with a value of the C++ type for `type`, if that is a common one.
template <typename Use>
bool with_native(DType type, Use use) {
  switch (type) {
    case DType::F32: return use(float{});
    case DType::F64: return use(double{});
    case DType::I8: return use(int8_t{});
    case DType::U8: return use(uint8_t{});
    case DType::I16: return use(int16_t{});
    case DType::U16: return use(uint16_t{});
    case DType::I32: return use(int32_t{});
    case DType::U32: return use(uint32_t{});
    case DType::I64:
    case DType::Index: return use(int64_t{});
    case DType::U64: return use(uint64_t{});
    default: return false;
  }
}

template <typename T>
bool fused_mul_add(const ArrayOp& call) {
  return fill<T>(call, [in = call.in](size_t i) {
    return std::fma(element<T>(in[0], i), element<T>(in[1], i), element<T>(in[2], i));
  });
}

template <typename T>
bool float_arithmetic(const ArrayOp& call) {
  switch (call.op) {
    case ScalarOp::Add: return binary<T>(call, std::plus{});
    case ScalarOp::Sub: return binary<T>(call, std::minus{});
    case ScalarOp::Mul: return binary<T>(call, std::multiplies{});
    case ScalarOp::Div: return binary<T>(call, std::divides{});
    case ScalarOp::Neg: return unary<T>(call, std::negate{});
    case ScalarOp::Abs: return unary<T>(call, [](T a) { return std::fabs(a); });
    case ScalarOp::MulAdd: return fused_mul_add<T>(call);
    default: return false;
  }
}

/// The operations that are the same for both signs, on unsigned T.
template <typename T>
bool word_arithmetic(const ArrayOp& call) {
  switch (call.op) {
    case ScalarOp::Add: return binary<T>(call, std::plus{});
    case ScalarOp::Sub: return binary<T>(call, std::minus{});
    case ScalarOp::Mul: return binary<T>(call, [](uint64_t a, uint64_t b) { return a * b; });
    case ScalarOp::And: return binary<T>(call, std::bit_and{});
    case ScalarOp::Or: return binary<T>(call, std::bit_or{});
    case ScalarOp::Xor: return binary<T>(call, std::bit_xor{});
    default: return false;
  }
}

template <typename T>
bool comparison(const ArrayOp& call) {
  switch (call.op) {
    case ScalarOp::Min: return binary<T>(call, [](T a, T b) { return b < a || std::isnan(b) ? b : a; });
    case ScalarOp::Max: return binary<T>(call, [](T a, T b) { return a < b || std::isnan(b) ? b : a; });
    case ScalarOp::Eq: return binary<T, uint8_t>(call, std::equal_to{});
    case ScalarOp::Lt: return binary<T, uint8_t>(call, std::less{});
    case ScalarOp::Le: return binary<T, uint8_t>(call, std::less_equal{});
    default: return false;
  }
}

template <typename T>
bool shift(const ArrayOp& call) {
  if constexpr (std::is_integral_v<T>) {
    using Word = std::make_unsigned_t<T>;
    constexpr Word kWidth = 8 * sizeof(T);
    if (call.op == ScalarOp::Shl) return binary<Word>(call, [](Word a, Word n) { return n < kWidth ? a << n : 0; });
    if (call.op == ScalarOp::Shr) {
      return binary<T>(call, [](T a, Word n) { return n < kWidth ? a >> n : a >> (kWidth - 1) >> 1; });
    }
  }
  return false;
}

constexpr uint32_t kF32Infinity = 0x7f800000;
constexpr uint32_t kF32QuietNan = 0x7fc00000;
/// The difference of the exponent biases of F32 and F16, in an F32's exponent field.
constexpr uint32_t kRebias = (127 - 15) << 23;

/// Drops `count` bits, rounding to nearest even.
uint32_t round_off(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

uint32_t f32_to_f16(uint32_t bits) {
  const auto magnitude = static_cast<int32_t>(bits & 0x7fffffff);
  // Floats next to 0.5 are spaced as F16's subnormals are, so the addition does the rounding.
  const uint32_t subnormal =
      std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  const uint32_t finite = magnitude < std::bit_cast<int32_t>(0x1p-14F) ? subnormal : round_off(magnitude - kRebias, 13);
  const uint32_t special = magnitude > static_cast<int32_t>(kF32Infinity) ? 0x7e00 : 0x7c00;
  return ((bits >> 16) & 0x8000) | (magnitude < std::bit_cast<int32_t>(0x1p16F) ? finite : special);
}

uint32_t f16_to_f32(uint32_t bits) {
  const auto magnitude = static_cast<int32_t>(bits & 0x7fff);
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  const uint32_t finite = magnitude < 0x400 ? subnormal : (magnitude << 13) + kRebias;
  const uint32_t special = magnitude > 0x7c00 ? kF32QuietNan : kF32Infinity;
  return ((bits & 0x8000) << 16) | (magnitude < 0x7c00 ? finite : special);
}

uint32_t f32_to_bf16(uint32_t bits) {
  return (bits & 0x7fffffff) > kF32Infinity ? ((bits & 0x80000000) | kF32QuietNan) >> 16 : round_off(bits, 16);
}

uint32_t bf16_to_f32(uint32_t bits) {
  return (bits & 0x7fff) > kF32Infinity >> 16 ? ((bits & 0x8000) << 16) | kF32QuietNan : bits << 16;
}

template <typename From, typename To, uint32_t (*Convert)(uint32_t)>
bool convert_bits(const ArrayOp& call) {
  return unary<From, To>(call, [](From bits) { return Convert(bits); });
}

template <typename To, typename From>
To convert_value(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);
}

/// A one-byte type has few values, so each is converted once.
bool convert_by_table(const ArrayOp& call) {
  std::array<Bits, 256> table{};
  if (call.count < table.size()) return false;
  for (size_t i = 0; i < table.size(); ++i) {
    const auto byte = static_cast<std::byte>(i);
    table[i] = apply(ScalarOp::Cast, call.result, call.operand, load_scalar(call.operand, &byte));
  }
  return with_word(call.result,
                   [&]<typename T>(T) { return unary<uint8_t, T>(call, [&](uint8_t byte) { return table[byte]; }); });
}

bool convert(const ArrayOp& call) {
  const auto is = [&](DType from, DType to) { return call.operand == from && call.result == to; };
  if (is(DType::F32, DType::F16)) return convert_bits<uint32_t, uint16_t, f32_to_f16>(call);
  if (is(DType::F16, DType::F32)) return convert_bits<uint16_t, uint32_t, f16_to_f32>(call);
  if (is(DType::F32, DType::BF16)) return convert_bits<uint32_t, uint16_t, f32_to_bf16>(call);
  if (is(DType::BF16, DType::F32)) return convert_bits<uint16_t, uint32_t, bf16_to_f32>(call);
  const bool native = with_native(call.operand, [&]<typename From>(From) {
    return with_native(call.result, [&]<typename To>(To) {
      return unary<From, To>(call, [](From value) { return convert_value<To>(value); });
    });
  });
  return native || (byte_size(call.operand) == 1 && convert_by_table(call));
}

template <typename T>
bool choose(const ArrayOp& call) {
  return fill<T>(call, [in = call.in](size_t i) {
    const T then = element<T>(in[1], i);
    const T otherwise = element<T>(in[2], i);
    return element<uint8_t>(in[0], i) != 0 ? then : otherwise;
  });
}

bool apply_quickly(const ArrayOp& call) {
  if (call.op == ScalarOp::Cast) return convert(call);
  if (call.op == ScalarOp::Select) return with_word(call.result, [&]<typename T>(T) { return choose<T>(call); });
  if (call.op == ScalarOp::Bitcast) {
    if (bit_width(call.result) < 8) return false;
    std::memcpy(call.out, call.in[0], call.count * byte_size(call.result));
    return true;
  }
  if (with_native(call.operand, [&]<typename T>(T) { return comparison<T>(call) || shift<T>(call); })) return true;
  if (call.operand == DType::F32) return float_arithmetic<float>(call);
  if (call.operand == DType::F64) return float_arithmetic<double>(call);
  return with_word(call.operand, [&]<typename T>(T) { return word_arithmetic<T>(call); });
}

}  // namespace

void apply_to_arrays(const ArrayOp& call) {
  if (apply_quickly(call)) return;
  const size_t in_bytes = byte_size(call.operand);
  const size_t out_bytes = byte_size(call.result);
  const int operand_count = arity(call.op);
  std::array<Bits, 3> in{};
  for (size_t i = 0; i < call.count; ++i) {
    for (int k = 0; k < operand_count; ++k) in[k] = load_scalar(call.operand, call.in[k] + i * in_bytes);
    store_scalar(call.result, apply(call.op, call.result, call.operand, in[0], in[1], in[2]), call.out + i * out_bytes);
  }
}

}  // namespace isorun::compiler::tensor
