#pragma once

#include "base/scalar.h"

namespace isorun {

/// How a float type of fewer than 32 bits encodes its values.
struct FloatFormat {
  enum class Specials : uint8_t {
    Ieee,            ///< The top exponent holds infinities and NaNs.
    NanIsAllOnes,    ///< No infinity; only the largest magnitude is NaN.
    NanIsMinusZero,  ///< No infinity and one zero.
    None,
  };

  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  /// The encoding of the largest finite magnitude.
  Bits largest() const;
  Bits sign_bit() const { return Bits{1} << (exponent_bits + mantissa_bits); }
};

/// F8E8M0 is a bare exponent, with no sign and no zero; the others are laid out as IEEE 754 is.
FloatFormat float_format(DType type);

double decode_small_float(DType type, Bits bits);
/// Rounds to nearest even. F8E8M0 drops the sign and rounds ties up.
Bits encode_small_float(DType type, double value);

}  // namespace isorun
