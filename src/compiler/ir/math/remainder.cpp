#include <cmath>

#include "compiler/ir/math/definitions.h"

namespace isorun::compiler::math {
namespace {

/// A finite magnitude as significand * 2^(exponent - bias - mantissa_bits), in signed words.
struct Unpacked {
  Expr significand;
  Expr exponent;
};

Unpacked unpack(const Expr& magnitude) {
  const Format format(magnitude);
  const Expr bits = bitcast(format.signed_word, magnitude);
  const Expr exponent = max(bits >> format.mantissa_bits, 1);
  return {bits - ((exponent - 1) << format.mantissa_bits), exponent};
}

/// Arithmetic modulo a significand, on residues of either sign and of about half its size at most.
/// Quotients are estimated in floats. The products wrap round, yet their difference is small, and so it is exact.
class Modulus {
 public:
  Modulus(const Expr& modulus, DType real) : modulus_(modulus), reciprocal_(1 / cast(real, modulus)) {}

  Expr reduce(const Expr& a) const { return subtract_multiple(a, to_real(a)); }
  Expr multiply(const Expr& a, const Expr& b) const {
    return reduce(subtract_multiple(a * b, to_real(a) * to_real(b)));
  }

 private:
  Expr to_real(const Expr& a) const { return cast(reciprocal_.type(), a); }
  Expr subtract_multiple(const Expr& wrapped, const Expr& estimate) const {
    return wrapped - cast(modulus_.type(), round_even(estimate * reciprocal_)) * modulus_;
  }

  Expr modulus_;
  Expr reciprocal_;
};

}  // namespace

// With x = a * 2^(e + gap) and y = b * 2^e, the remainder is (a * 2^gap mod b) * 2^e. Repeated squaring finds the power
// in one step for each bit of the gap.
Expr define_fmod(const Expr& x, const Expr& y) {
  const Format format(x);
  const Unpacked dividend = unpack(abs(x));
  const Unpacked divisor = unpack(abs(y));
  const Expr gap = dividend.exponent - divisor.exponent;
  const Modulus modulus(divisor.significand, format.type);

  // The power for the gap's top four bits fits a significand as it is.
  const int steps = format.width - 1 - format.mantissa_bits - 4;
  Expr power = modulus.reduce(int_constant(format.signed_word, 1) << (gap >> steps));
  for (int bit = steps - 1; bit >= 0; --bit) power = modulus.multiply(power, power << ((gap >> bit) & 1));
  const Expr residue = modulus.multiply(power, dividend.significand);

  const Expr significand = cast(format.type, select(lt(residue, 0), residue + divisor.significand, residue));
  const Expr scale = bitcast(format.type, divisor.exponent << format.mantissa_bits);
  const Expr ordinary = times_sign(significand * std::ldexp(1.0, -format.mantissa_bits) * scale, x);
  return select(is_finite(x) & gt(abs(y), 0), select(lt(abs(x), abs(y)), x, ordinary), nan_like(x));
}

}  // namespace isorun::compiler::math
