#include "format/bytecode/lanes.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

// A lane depends on no other, even where the result replaces an operand. Left to itself, the compiler would test for
// overlap at run time and take its scalar loop for every update in place.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#define ISORUN_EACH_LANE _Pragma("clang loop vectorize(assume_safety)")
#else
#pragma GCC optimize("vect-cost-model=dynamic")
#define ISORUN_EACH_LANE _Pragma("GCC ivdep")
#endif

namespace isorun::bytecode {
namespace {

using enum ScalarOp;

/// A Bool lane. Any byte is a valid one, whatever a program left in its register.
using Flag = uint8_t;

/// Registers are reused for values of any type, so they are accessed as bytes.
template <typename T>
T lane(const std::byte* vector, size_t i) {
  T value;
  std::memcpy(&value, vector + i * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
void set_lane(std::byte* vector, size_t i, T value) {
  std::memcpy(vector + i * sizeof(T), &value, sizeof(T));
}

/// Calls `function` with as many of the operands as it takes. Under kBroadcast, `a` has one lane.
template <auto function, bool kBroadcast, typename Result, typename A, typename... Rest>
void run_lanes(std::byte* frame, const Instruction& instruction) {
  std::byte* const data = frame + instruction.data;
  const std::byte* const a = frame + instruction.a;
  [[maybe_unused]] const std::byte* const b = frame + instruction.b;
  [[maybe_unused]] const std::byte* const c = frame + instruction.c;
  const A first = lane<A>(a, 0);
  const size_t lanes = instruction.lanes;
  ISORUN_EACH_LANE
  for (size_t i = 0; i < lanes; ++i) {
    const A x = kBroadcast ? first : lane<A>(a, i);
    if constexpr (sizeof...(Rest) == 2) {
      using T = std::common_type_t<Rest...>;
      set_lane<Result>(data, i, function(x, lane<T>(b, i), lane<T>(c, i)));
    } else {
      set_lane<Result>(data, i, function(x, lane<Rest>(b, i)...));
    }
  }
}

template <auto function, bool kBroadcast, typename Result, typename... Operands>
LaneFunction lanes_of(Result (*)(Operands...)) {
  return run_lanes<function, kBroadcast, Result, Operands...>;
}

template <auto function, bool kBroadcast = false>
LaneFunction each_lane() {
  return lanes_of<function, kBroadcast>(function);
}

/// The type in which arithmetic on T wraps rather than overflows.
template <typename T>
auto wrapping(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return value;
  } else {
    return static_cast<std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>(value);
  }
}

/// Adding and removing 2^mantissa rounds to an integer. Unlike nearbyint, it vectorises on every instruction set.
template <typename Float>
Float round_even(Float a) {
  constexpr Float kWhole = 1 / std::numeric_limits<Float>::epsilon();
  const Float size = std::fabs(a);
  const Float rounded = size + kWhole - kWhole;
  return std::copysign(size < kWhole ? rounded : size, a);
}

template <ScalarOp op, typename T>
T unary(T a) {
  if constexpr (op == Neg) {
    return static_cast<T>(-wrapping(a));
  } else if constexpr (!std::is_floating_point_v<T>) {
    return std::is_signed_v<T> && a < 1 ? unary<Neg>(a) : a;
  } else if constexpr (op == Abs) {
    return std::fabs(a);
  } else if constexpr (op == Sqrt) {
    return std::sqrt(a);
  } else {
    const T nearest = round_even(a);
    return op == Floor ? nearest - (nearest > a ? T{1} : T{0}) : nearest;
  }
}

template <ScalarOp op, typename T>
T divide(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return a / b;
  } else {
    if (b == 0) return 0;
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return op == Div ? unary<Neg>(a) : 0;
    return static_cast<T>(op == Div ? a / b : a % b);
  }
}

template <ScalarOp op, typename T>
T shift(T a, T b) {
  constexpr unsigned kWidth = 8 * sizeof(T);
  const auto count = static_cast<std::make_unsigned_t<T>>(b);
  if (count >= kWidth) return op == Shr && std::is_signed_v<T> ? static_cast<T>(a >> (kWidth - 1)) : 0;
  return op == Shl ? static_cast<T>(wrapping(a) << count) : static_cast<T>(a >> count);
}

template <ScalarOp op, typename T>
T binary(T a, T b) {
  if constexpr (op == Add) return static_cast<T>(wrapping(a) + wrapping(b));
  if constexpr (op == Sub) return static_cast<T>(wrapping(a) - wrapping(b));
  if constexpr (op == Mul) return static_cast<T>(wrapping(a) * wrapping(b));
  if constexpr (op == Min) return b < a || std::isnan(b) ? b : a;
  if constexpr (op == Max) return a < b || std::isnan(b) ? b : a;
  if constexpr (op == And) return a & b;
  if constexpr (op == Or) return a | b;
  if constexpr (op == Xor) return a ^ b;
}

template <ScalarOp op, typename T>
Flag compare(T a, T b) {
  return op == Eq ? a == b : op == Lt ? a < b : a <= b;
}

template <typename Float>
Float multiply_add(Float a, Float b, Float c) {
  return a * b + c;
}

template <typename T>
T select(Flag a, T b, T c) {
  return a != 0 ? b : c;
}

template <typename T>
T identity(T a) {
  return a;
}

template <typename T>
Flag is_nonzero(T a) {
  return a != 0;
}

template <typename To, typename From>
To convert(From a) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(a)) return 0;
    if (a <= static_cast<From>(Limits::min())) return Limits::min();
    if (a >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(a);
}

uint16_t float_to_half(float a) { return static_cast<uint16_t>(from_double(DType::F16, a)); }

/// Calls `visit` with a value of the C++ type that stands for `type`.
template <typename Visit>
LaneFunction with_type(DType type, const Visit& visit) {
  switch (type) {
    case DType::I8: return visit(int8_t{});
    case DType::I16: return visit(int16_t{});
    case DType::I32: return visit(int32_t{});
    case DType::I64: return visit(int64_t{});
    case DType::Bool:
    case DType::U8: return visit(uint8_t{});
    case DType::U16: return visit(uint16_t{});
    case DType::U32: return visit(uint32_t{});
    case DType::U64: return visit(uint64_t{});
    case DType::F32: return visit(float{});
    case DType::F64: return visit(double{});
    default: return nullptr;
  }
}

/// Operations that ignore the sign use the unsigned type's code.
template <typename T>
using Signless = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;

template <typename T>
LaneFunction integer_function(ScalarOp op) {
  switch (op) {
    case Rem: return each_lane<divide<Rem, T>>();
    case And: return each_lane<binary<And, Signless<T>>>();
    case Or: return each_lane<binary<Or, Signless<T>>>();
    case Xor: return each_lane<binary<Xor, Signless<T>>>();
    case Shl: return each_lane<shift<Shl, Signless<T>>>();
    case Shr: return each_lane<shift<Shr, T>>();
    default: return nullptr;
  }
}

template <typename T>
LaneFunction float_function(ScalarOp op) {
  switch (op) {
    case Sqrt: return each_lane<unary<Sqrt, T>>();
    case Floor: return each_lane<unary<Floor, T>>();
    case RoundEven: return each_lane<unary<RoundEven, T>>();
    case MulAdd: return each_lane<multiply_add<T>>();
    default: return nullptr;
  }
}

template <typename T>
LaneFunction arithmetic_function(ScalarOp op) {
  switch (op) {
    case Add: return each_lane<binary<Add, Signless<T>>>();
    case Sub: return each_lane<binary<Sub, Signless<T>>>();
    case Mul: return each_lane<binary<Mul, Signless<T>>>();
    case Div: return each_lane<divide<Div, T>>();
    case Min: return each_lane<binary<Min, T>>();
    case Max: return each_lane<binary<Max, T>>();
    case Eq: return each_lane<compare<Eq, Signless<T>>>();
    case Lt: return each_lane<compare<Lt, T>>();
    case Le: return each_lane<compare<Le, T>>();
    case Neg: return each_lane<unary<Neg, Signless<T>>>();
    case Abs: return each_lane<unary<Abs, T>>();
    default: break;
  }
  if constexpr (std::is_integral_v<T>) {
    return integer_function<T>(op);
  } else {
    return float_function<T>(op);
  }
}

LaneFunction cast_function(DType to, DType from) {
  if (to == DType::F32 && from == DType::F16) return each_lane<half_to_float>();
  if (to == DType::F16 && from == DType::F32) return each_lane<float_to_half>();
  return with_type(from, [&]<typename From>(From) {
    if (to == DType::Bool) return each_lane<is_nonzero<Signless<From>>>();
    return with_type(to, []<typename To>(To) {
      return each_lane<convert<std::conditional_t<std::is_integral_v<From>, Signless<To>, To>, From>>();
    });
  });
}

/// Bitcast and Select, which only move bytes.
LaneFunction movement_function(ScalarOp op, DType type, bool broadcast) {
  return with_type(unsigned_of_size(type), [&]<typename Any>(Any) {
    using T = Signless<Any>;
    if (op == Select) return broadcast ? each_lane<select<T>, true>() : each_lane<select<T>>();
    return broadcast ? each_lane<identity<T>, true>() : each_lane<identity<T>>();
  });
}

}  // namespace

LaneFunction lane_function(const Instruction& instruction) {
  const ScalarOp op = instruction.scalar;
  const DType type = instruction.operand_type;
  const bool broadcast = instruction.op == Opcode::Broadcast;
  if (op == Bitcast || op == Select) {
    return byte_size(type) == byte_size(instruction.type) ? movement_function(op, type, broadcast) : nullptr;
  }
  if (op == Cast) return broadcast ? nullptr : cast_function(instruction.type, type);
  if (instruction.type != (op == Eq || op == Lt || op == Le ? DType::Bool : type)) return nullptr;
  if (!broadcast) return with_type(type, [&]<typename T>(T) { return arithmetic_function<T>(op); });
  if (op == MulAdd && type == DType::F32) return each_lane<multiply_add<float>, true>();
  return op == MulAdd && type == DType::F64 ? each_lane<multiply_add<double>, true>() : nullptr;
}

void fill(std::byte* elements, DType type, size_t count, Bits bits) {
  // Doubling takes few calls, whatever the element's size.
  const size_t size = byte_size(type);
  std::memcpy(elements, &bits, size);
  for (size_t done = 1; done < count; done *= 2) {
    std::memcpy(elements + done * size, elements, std::min(done, count - done) * size);
  }
}

Bits apply_atomically(ScalarOp op, DType type, std::byte* element, Bits value) {
  const std::atomic_ref<uint32_t> word(*reinterpret_cast<uint32_t*>(element));
  uint32_t seen = word.load();
  Bits old = 0;
  do {
    old = apply(Bitcast, type, DType::U32, seen);
  } while (!word.compare_exchange_weak(seen, static_cast<uint32_t>(apply(op, type, type, old, value))));
  return old;
}

float half_to_float(uint16_t bits) {
  // Moved into the fields of a float, a finite half is 2^112 times too small, subnormal or not.
  const uint32_t fields = (bits & 0x7fffU) << 13;
  const float size =
      bits % 0x8000 < 0x7c00 ? std::bit_cast<float>(fields) * 0x1p112F : std::bit_cast<float>(fields | 0x7f800000U);
  return bits < 0x8000 ? size : -size;
}

}  // namespace isorun::bytecode
