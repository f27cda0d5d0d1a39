#include "compiler/ir/math/floats.h"

#include <limits>

#include "base/error.h"

namespace isorun::compiler::math {
namespace {

/// Two halves, each short enough that their products need no rounding.
Pair split(const Expr& x) {
  const Format format(x);
  const int tail_bits = (format.mantissa_bits + 2) / 2;
  const Expr head = bitcast(format.type, bits_of(x) & int_constant(format.word, -(int64_t{1} << tail_bits)));
  return {head, x - head};
}

}  // namespace

Format::Format(const Expr& x)
    : type(x.type()),
      single(type == DType::F32),
      word(single ? DType::U32 : DType::U64),
      signed_word(single ? DType::I32 : DType::I64),
      width(single ? 32 : 64),
      mantissa_bits(single ? 23 : 52),
      bias(single ? 127 : 1023) {
  ISORUN_ASSERT(type == DType::F32 || type == DType::F64);
}

Expr infinity_like(const Expr& x) { return like(x, std::numeric_limits<double>::infinity()); }
Expr nan_like(const Expr& x) { return like(x, std::numeric_limits<double>::quiet_NaN()); }
Expr is_finite(const Expr& x) { return lt(abs(x), infinity_like(x)); }
Expr has_sign_bit(const Expr& x) { return lt(bitcast(Format(x).signed_word, x), 0); }

Expr times_sign(const Expr& value, const Expr& sign) {
  return bitcast(value.type(), bits_of(value) ^ (bits_of(sign) & bits_of(like(sign, -0.0))));
}

Expr polynomial(const Expr& x, std::span<const double> coefficients) {
  Expr sum = like(x, coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = mul_add(sum, x, like(x, coefficients[i]));
  return sum;
}

Pair pair_like(const Expr& x, std::span<const double> parts) { return {like(x, parts[0]), like(x, parts[1])}; }

Pair exact_sum(const Expr& a, const Expr& b) {
  const Expr sum = a + b;
  const Expr from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

Pair exact_ordered_sum(const Expr& a, const Expr& b) {
  const Expr sum = a + b;
  return {sum, b - (sum - a)};
}

Pair wide_product(const Expr& a, const Expr& b) {
  const Pair x = split(a);
  const Pair y = split(b);
  const Expr rounded = a * b;
  Expr error = mul_add(x.head, y.head, -rounded);
  error = mul_add(x.head, y.tail, error);
  error = mul_add(x.tail, y.head, error);
  return {rounded, mul_add(x.tail, y.tail, error)};
}

Pair wide_product(const Pair& a, const Pair& b) {
  const Pair heads = wide_product(a.head, b.head);
  return {heads.head, mul_add(a.head, b.tail, mul_add(a.tail, b.head, heads.tail))};
}

}  // namespace isorun::compiler::math
