#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/dtype.h"

namespace isorun {

/// The primitive operations of expressions, kernels and the host program. Each is defined for all operands, never
/// traps, and gives the same bits on every device, but for MulAdd and the payload and sign of a NaN.
/// Module files store these numbers: add at the end only.
///
/// Operands have one type, which is also the result's unless said otherwise. Integers wrap. Floats are IEEE 754,
/// rounded to nearest even. Storage-only types take Select, Cast and Bitcast alone.
enum class ScalarOp : uint8_t {
  Add,
  Sub,
  Mul,
  Div,  ///< Integers truncate; x / 0 is 0 and MIN / -1 is MIN.
  Rem,  ///< Integers only; has the sign of the dividend; x % 0 and x % -1 are 0.
  Min,  ///< b < a || b != b ? b : a, so a NaN wins.
  Max,  ///< a < b || b != b ? b : a.
  And,  ///< Integers and Bool, as are Or and Xor.
  Or,
  Xor,
  Shl,  ///< The count is read as unsigned; from the type's width on, every bit is shifted out.
  Shr,  ///< As Shl; arithmetic for signed types.
  Eq,   ///< Gives Bool, as do Lt and Le; false when an operand is NaN. Lt and Le do not take Bool.
  Lt,
  Le,
  Neg,
  Abs,
  Sqrt,  ///< Floats only, as are Floor, RoundEven and MulAdd.
  Floor,
  RoundEven,
  MulAdd,  ///< a * b + c, rounded once or twice as suits the device. Mul and Add are never fused.
  Select,  ///< a ? b : c, with a Bool.
  /// To any type. Floats truncate and saturate to integers, and NaN becomes 0; integers wrap; Bool is `x != 0`.
  /// A float too large for its new type becomes infinity, else NaN where there is none, else the largest value.
  Cast,
  Bitcast,  ///< To a type of the same byte size, Bool aside.
};

inline constexpr int kScalarOpCount = static_cast<int>(ScalarOp::Bitcast) + 1;

int arity(ScalarOp op);
/// Whether memory can be updated atomically with it.
bool is_atomic(ScalarOp op);
std::string_view to_string(ScalarOp op);

/// A scalar of any type in 64 bits: signed integers sign-extended, all else zero-extended.
using Bits = uint64_t;

/// The reference meaning of `op`. `operand` is the type of its last operand, `result` that of its result.
Bits apply(ScalarOp op, DType result, DType operand, Bits a, Bits b = 0, Bits c = 0);

/// Conversions by the rules of Cast.
Bits from_double(DType type, double value);
Bits from_int(DType type, int64_t value);
double to_double(DType type, Bits bits);

/// The least and greatest value of a type: infinities, for floats that have them.
Bits lowest_value(DType type);
Bits highest_value(DType type);

/// One element in memory, at any alignment.
Bits load_scalar(DType type, const std::byte* address);
void store_scalar(DType type, Bits bits, std::byte* address);

std::string scalar_to_string(DType type, Bits bits);

}  // namespace isorun
