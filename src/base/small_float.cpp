#include "base/small_float.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace isorun {
namespace {

using Specials = FloatFormat::Specials;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Bits encode_nan(const FloatFormat& format, Bits sign) {
  switch (format.specials) {
    case Specials::Ieee: return sign | (format.largest() + 1) | (Bits{1} << (format.mantissa_bits - 1));
    case Specials::NanIsAllOnes: return sign | (format.largest() + 1);
    case Specials::NanIsMinusZero: return format.sign_bit();
    case Specials::None: break;
  }
  return format.largest();
}

Bits encode_exponent_only(double magnitude) {
  if (!std::isfinite(magnitude)) return 0xff;
  if (magnitude == 0) return 0;
  const int exponent = std::ilogb(magnitude);
  return std::clamp(exponent + 127 + (std::scalbn(magnitude, -exponent) >= 1.5 ? 1 : 0), 0, 0xff);
}

}  // namespace

Bits FloatFormat::largest() const {
  const Bits all_ones = sign_bit() - 1;
  if (specials == Specials::Ieee) return all_ones - (Bits{1} << mantissa_bits);
  return specials == Specials::NanIsAllOnes ? all_ones - 1 : all_ones;
}

FloatFormat float_format(DType type) {
  switch (type) {
    case DType::F16: return {5, 10, 15, Specials::Ieee};
    case DType::BF16: return {8, 7, 127, Specials::Ieee};
    case DType::F8E4M3FN: return {4, 3, 7, Specials::NanIsAllOnes};
    case DType::F8E4M3FNUZ: return {4, 3, 8, Specials::NanIsMinusZero};
    case DType::F8E5M2: return {5, 2, 15, Specials::Ieee};
    case DType::F8E5M2FNUZ: return {5, 2, 16, Specials::NanIsMinusZero};
    case DType::F8E8M0: return {8, 0, 127, Specials::NanIsAllOnes};
    case DType::F4E2M1: return {2, 1, 1, Specials::None};
    case DType::F6E2M3: return {2, 3, 1, Specials::None};
    case DType::F6E3M2: return {3, 2, 3, Specials::None};
    default: internal_error("{} is not a small float type", to_string(type));
  }
}

double decode_small_float(DType type, Bits bits) {
  if (type == DType::F8E8M0) return bits == 0xff ? kNan : std::ldexp(1.0, static_cast<int>(bits) - 127);
  const FloatFormat format = float_format(type);
  if (format.specials == Specials::NanIsMinusZero && bits == format.sign_bit()) return kNan;
  const double sign = (bits & format.sign_bit()) != 0 ? -1 : 1;
  const Bits magnitude = bits & (format.sign_bit() - 1);
  if (magnitude > format.largest()) {
    const bool infinite = format.specials == Specials::Ieee && magnitude == format.largest() + 1;
    return std::copysign(infinite ? HUGE_VAL : kNan, sign);
  }
  const int exponent = std::max(static_cast<int>(magnitude >> format.mantissa_bits), 1);
  const Bits significand = magnitude - (static_cast<Bits>(exponent - 1) << format.mantissa_bits);
  return sign * std::ldexp(static_cast<double>(significand), exponent - format.bias - format.mantissa_bits);
}

Bits encode_small_float(DType type, double value) {
  const double size = std::fabs(value);
  if (type == DType::F8E8M0) return encode_exponent_only(size);
  const FloatFormat format = float_format(type);
  const Bits sign = std::signbit(value) ? format.sign_bit() : 0;
  if (std::isnan(value)) return encode_nan(format, sign);

  Bits magnitude = format.largest() + 1;
  if (size == 0) {
    magnitude = 0;
  } else if (std::isfinite(size)) {
    // A significand that rounds up to the next power of two carries into the exponent by itself.
    const int exponent = std::max(std::ilogb(size) + format.bias, 1);
    const double significand = std::nearbyint(std::ldexp(size, format.mantissa_bits + format.bias - exponent));
    magnitude = (static_cast<Bits>(exponent - 1) << format.mantissa_bits) + static_cast<Bits>(significand);
  }
  if (magnitude > format.largest()) {
    if (format.specials == Specials::Ieee) return sign | (format.largest() + 1);
    return format.specials == Specials::None ? sign | format.largest() : encode_nan(format, sign);
  }
  return magnitude == 0 && format.specials == Specials::NanIsMinusZero ? 0 : sign | magnitude;
}

}  // namespace isorun
