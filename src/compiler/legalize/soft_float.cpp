#include "compiler/legalize/soft_float.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace isorun::compiler::legalize::soft {
namespace {

struct Format {
  DType word;
  DType signed_word;
  int width;
  int mantissa;
  int bias;

  int64_t implicit_one() const { return int64_t{1} << mantissa; }
  int64_t one() const { return int64_t{bias} << mantissa; }
  int64_t infinity() const { return int64_t{2 * bias + 1} << mantissa; }
  int64_t nan() const { return infinity() | implicit_one() / 2; }
  int64_t magnitude_mask() const { return infinity() | (implicit_one() - 1); }
};

constexpr Format kSingle{DType::U32, DType::I32, 32, 23, 127};
constexpr Format kDouble{DType::U64, DType::I64, 64, 52, 1023};

const Format& format_of(DType type) { return bit_width(type) == 64 ? kDouble : kSingle; }
const Format& format_of(Term x) { return format_of(x.type().element); }

Term magnitude(Term x) { return x & format_of(x).magnitude_mask(); }
Term sign(Term x) { return x & ~format_of(x).magnitude_mask(); }
Term is_negative(Term x) { return x.bitcast(format_of(x).signed_word) < 0; }
Term is_zero(Term x) { return equal(magnitude(x), 0); }
Term is_nan(Term x) { return magnitude(x) > format_of(x).infinity(); }
Term is_finite(Term x) { return magnitude(x) < format_of(x).infinity(); }
Term sign_if(const Format& format, Term negative) { return negative.cast(format.word) << (format.width - 1); }

/// Shifts by an I32 that is not negative.
Term left(Term x, Term count) { return x << count.bitcast(DType::U32).cast(x.type().element); }
Term right(Term x, Term count) { return x >> count.bitcast(DType::U32).cast(x.type().element); }

/// `x` with its last bit set if `inexact`.
Term jam(Term x, Term inexact) { return x | inexact.cast(x.type().element); }

Term right_jammed(Term x, Term count) {
  const Term kept = right(x, count);
  return jam(kept, differs(left(kept, count), x));
}

Term right_jammed(Term x, int count) { return jam(x >> count, differs(x & ((int64_t{1} << count) - 1), 0)); }

/// The place of the highest set bit of a nonzero number, as an I32.
Term top_bit(Term x) {
  if (x.type().element == DType::U64) {
    const Term high = (x >> 32).cast(DType::U32);
    const Term small = equal(high, 0);
    return top_bit(select(small, x.cast(DType::U32), high)) + select(small, 0, x.constant(DType::I32, 32));
  }
  // With the next bit cleared, the conversion cannot round up to a higher power of two.
  const Term sparse = x ^ (x & (x >> 1));
  return (sparse.cast(DType::F32).bitcast(DType::I32) >> kSingle.mantissa) - kSingle.bias;
}

/// A finite magnitude, significand * 2^(exponent - bias - mantissa bits). The exponent is an I32.
struct Parts {
  Term exponent;
  Term significand;
};

Parts unpack(Term x) {
  const Format& format = format_of(x);
  const Term exponent = max((magnitude(x) >> format.mantissa).cast(DType::I32), 1);
  return {exponent, magnitude(x) - ((exponent - 1).cast(format.word) << format.mantissa)};
}

/// As unpack, with a subnormal's leading bit moved up to where the others have theirs.
Parts unpack_normalised(Term x) {
  const Format& format = format_of(x);
  if (format.width == 32) {
    const Term size = magnitude(x).bitcast(DType::I32);
    const Term scaled =
        size.cast(DType::F32).bitcast(DType::I32) - (format.bias + format.mantissa - 1) * format.implicit_one();
    const Term bits = select(size < format.implicit_one(), scaled, size);
    return {bits >> format.mantissa, (bits.bitcast(DType::U32) & (format.implicit_one() - 1)) | format.implicit_one()};
  }
  const auto [exponent, significand] = unpack(x);
  const Term count = exponent.constant(format.mantissa) - top_bit(significand);
  return {exponent - count, left(significand, count)};
}

/// Rounds a significand that has two more bits than the format, the last of them jammed. It is normalised unless the
/// exponent is 1.
Term round(Term exponent, Term significand) {
  const Format& format = format_of(significand);
  const Term rounded = (significand + 1 + ((significand >> 2) & 1)) >> 2;
  return min((min(exponent - 1, 2 * format.bias).cast(format.word) << format.mantissa) + rounded, format.infinity());
}

/// As round, for a normalised significand and any exponent.
Term round_normalised(Term exponent, Term significand) {
  const Term stored = max(exponent, 1);
  return round(stored, right_jammed(significand, stored - exponent));
}

/// The magnitude nearest to number * 2^scale, for any unsigned number.
Term pack(const Format& format, Term number, Term scale) {
  if (format.width == 64) number = number.cast(DType::U64);
  const int last = format_of(number).width - 1;
  const Term top = top_bit(number);
  const Term significand = right_jammed(left(number, top.constant(last) - top), last - format.mantissa - 2);
  return select(equal(number, 0), 0, round_normalised(top + scale + format.bias, significand.cast(format.word)));
}

Term add(Term a, Term b) {
  const Format& format = format_of(a);
  const int spare = format.width - format.mantissa - 2;
  const Term swapped = magnitude(a) < magnitude(b);
  const Term large = select(swapped, b, a);
  const Term small = select(swapped, a, b);
  const Parts x = unpack(large);
  const Parts y = unpack(small);
  const Term opposed = is_negative(a ^ b);
  const Term addend = right_jammed(y.significand << spare, x.exponent - y.exponent);
  const Term sum = (x.significand << spare) + select(opposed, -addend, addend);
  // A subnormal sum stops short of being normalised.
  const Term count = min(x.exponent.constant(format.width - 1) - top_bit(sum), x.exponent);
  const Term size = round(x.exponent + 1 - count, right_jammed(left(sum, count), spare - 1));
  const Term finite = select(equal(sum, 0), sign(a & b), size | sign(large));
  return select(is_finite(large), finite, select(opposed & !is_finite(small), format.nan(), large));
}

using legalize::select;

/// An unsigned number of two words.
struct DoubleWord {
  Term high;
  Term low;
};

DoubleWord select(Term condition, const DoubleWord& then, const DoubleWord& otherwise) {
  return {select(condition, then.high, otherwise.high), select(condition, then.low, otherwise.low)};
}

DoubleWord negate_if(Term condition, const DoubleWord& x) {
  return select(condition, {-x.high - differs(x.low, 0).cast(x.low.type().element), -x.low}, x);
}

DoubleWord right_jammed(const DoubleWord& x, Term count) {
  const int width = format_of(x.low).width;
  const Term is_far = count >= width;
  const Term high = select(is_far, 0, x.high);
  const Term low = select(is_far, jam(x.high, differs(x.low, 0)), x.low);
  const Term rest = select(is_far, min(count - width, width - 1), count);
  return {right(high, rest), right_jammed(low, rest) | left(high, rest.constant(width) - rest)};
}

/// A finite magnitude, number * 2^(exponent - bias - point_of(format)).
struct WideParts {
  Term exponent;
  DoubleWord number;
};

/// Leaves room for a product below 4, a carry and a sign.
int point_of(const Format& format) { return 2 * format.width - 4; }

/// For operands that are finite and not zero.
WideParts exact_product(Term a, Term b) {
  const Format& format = format_of(a);
  const int half = format.width / 2;
  const auto low = [&](Term word) { return word & ((int64_t{1} << half) - 1); };
  const Parts first = unpack_normalised(a);
  const Parts second = unpack_normalised(b);
  const Term x = first.significand << (point_of(format) / 2 - format.mantissa);
  const Term y = second.significand << (point_of(format) / 2 - format.mantissa);
  // Neither has its top bit set, so the middle does not overflow.
  const Term middle = (x >> half) * low(y) + low(x) * (y >> half) + ((low(x) * low(y)) >> half);
  return {first.exponent + second.exponent - format.bias, {(x >> half) * (y >> half) + (middle >> half), x * y}};
}

/// The magnitude of a product with an operand that is not finite.
Term special_product(Term a, Term b) {
  const Format& format = format_of(a);
  return select(is_zero(a) | is_zero(b) | is_nan(a) | is_nan(b), format.nan(), a.constant(format.infinity()));
}

/// `size` is its magnitude if both operands are finite and not zero.
Term finish_product(Term a, Term b, Term size) {
  return select(is_finite(a) & is_finite(b), select(is_zero(a) | is_zero(b), 0, size), special_product(a, b)) |
         sign(a ^ b);
}

Term multiply_singles(Term a, Term b) {
  const auto [exponent, number] = exact_product(a, b);
  const Term carry = (number.high >> 29).bitcast(DType::I32);
  return finish_product(
      a, b, round_normalised(exponent + carry, right_jammed(jam(number.high, differs(number.low, 0)), carry + 3)));
}

Term multiply(Term a, Term b) {
  if (a.type().element == DType::U32) return multiply_singles(a, b);
  // If the larger is subnormal too, the product vanishes whatever its bits are.
  const Term swapped = magnitude(a) < magnitude(b);
  const Parts x = unpack(select(swapped, b, a));
  const Parts y = unpack_normalised(select(swapped, a, b));
  const auto low = [](Term word) { return word.cast(DType::U32).cast(DType::U64); };
  const Term bottom = low(x.significand) * low(y.significand);
  const Term middle =
      (x.significand >> 32) * low(y.significand) + low(x.significand) * (y.significand >> 32) + (bottom >> 32);
  const Term top = (x.significand >> 32) * (y.significand >> 32);

  // The product has 105 or 106 bits, of which 55 are kept.
  const Term product = jam((top << 14) + (middle >> 18), differs(low(bottom) | (middle & 0x3ffff), 0));
  const Term carry = differs(product >> 55, 0);
  const Term size = round_normalised(x.exponent + y.exponent + carry.cast(DType::I32) - kDouble.bias,
                                     select(carry, right_jammed(product, 1), product));
  return finish_product(a, b, size);
}

Term real(Term like, double value) {
  return {like.builder(), like.builder().constant({DType::F32, like.type().lanes}, from_double(DType::F32, value))};
}

/// A word that is signed and smaller than 2^bits, times 2^scale, as an F32.
Term estimate(Term word, int bits, int scale) {
  const int dropped = std::max(bits - 30, 0);
  const Term top = (word.bitcast(format_of(word).signed_word) >> dropped).cast(DType::I32).cast(DType::F32);
  return top * real(word, std::ldexp(1.0, dropped + scale));
}

/// A word within 5/8 of an F32 below 2^20, however the device rounds.
Term nearest_word(const Format& format, Term x) {
  constexpr double kMagic = 3 << 20;
  const Term quarters = (x + real(x, kMagic + 0.5)).bitcast(DType::I32) - real(x, kMagic).bitcast(DType::I32);
  return (quarters >> 2).cast(format.word);
}

/// The floor of a result, with a jammed bit after it, from a `guess` within one and the signed remainder that it left.
Term settle(Term guess, Term remainder) {
  return jam((guess - (remainder >> (format_of(guess).width - 1))) << 1, differs(remainder, 0));
}

/// Long division, with each digit estimated and the remainder kept exact.
Term divide(Term a, Term b) {
  constexpr int kDigitBits = 18;
  const Format& format = format_of(a);
  const Parts x = unpack_normalised(a);
  const Parts y = unpack_normalised(b);
  const Term smaller = x.significand < y.significand;
  const Term reciprocal = real(a, 1).apply(ScalarOp::Div, {estimate(y.significand, format.mantissa + 1, 0)});

  Term remainder = select(smaller, x.significand << 1, x.significand);
  Term quotient = a.constant(0);
  for (int wanted = format.mantissa + 1; wanted > 0; wanted -= kDigitBits) {
    const int bits = std::min(wanted, kDigitBits);
    const Term digit = nearest_word(format, estimate(remainder, format.mantissa + 2, bits) * reciprocal);
    remainder = (remainder << bits) - digit * y.significand;
    quotient = (quotient << bits) + digit;
  }
  const Term exponent = x.exponent - y.exponent - smaller.cast(DType::I32) + format.bias;
  const Term size = round_normalised(exponent, settle(quotient, remainder));

  const Term vanishes = is_zero(a) | !is_finite(b);
  const Term explodes = is_zero(b) | !is_finite(a);
  const Term undefined = (vanishes & explodes) | is_nan(a) | is_nan(b);
  return select(undefined, format.nan(), select(vanishes, 0, select(explodes, format.infinity(), size))) | sign(a ^ b);
}

/// Newton's method on the significand, which is put in [1, 4), with the remainder kept exact.
Term square_root(Term a) {
  constexpr int kFirstBits = 20;
  constexpr int kDigitBits = 17;
  const Format& format = format_of(a);
  const Parts x = unpack_normalised(a);
  const Term twice_exponent = x.exponent + format.bias;
  const Term square = left(x.significand, twice_exponent & 1);
  const Term rough = estimate(square, format.mantissa + 2, -format.mantissa).apply(ScalarOp::Sqrt);
  const Term reciprocal = real(a, 1).apply(ScalarOp::Div, {rough});

  // The root has `known` bits after the point.
  int known = kFirstBits;
  Term root = nearest_word(format, (rough - real(a, 1.5)) * real(a, 1 << known)) + (3 << (known - 1));
  const auto remainder = [&] {
    const int count = 2 * known - format.mantissa;
    return (count < 0 ? square >> -count : square << count) - root * root;
  };
  while (known <= format.mantissa) {
    const int bits = std::min(format.mantissa + 1 - known, kDigitBits);
    root = (root << bits) + nearest_word(format, estimate(remainder(), known + 4, bits - known - 1) * reciprocal);
    known += bits;
  }
  const Term size = round_normalised(twice_exponent >> 1, settle(root, remainder()));
  return select(is_zero(a), a, select(is_negative(a), format.nan(), select(is_finite(a), size, a)));
}

Term compare(ScalarOp op, Term a, Term b) {
  const auto rank = [](Term x) {
    const Term size = magnitude(x).bitcast(format_of(x).signed_word);
    return select(is_negative(x), -size, size);
  };
  return rank(a).apply(op, {rank(b)}) & !(is_nan(a) | is_nan(b));
}

Term round_to_whole(ScalarOp op, Term x) {
  const Format& format = format_of(x);
  const Term exponent = unpack(x).exponent;
  const Term places = max(exponent.constant(format.bias + format.mantissa) - exponent, 0);
  const Term fraction = left(x.constant(1), places) - 1;
  const bool floors = op == ScalarOp::Floor;
  const Term increment =
      floors ? select(!is_negative(x), 0, fraction) : ((fraction >> 1) + (right(x, places) & 1)) & fraction;
  const Term reaches_one = floors ? is_negative(x) & !is_zero(x) : magnitude(x) > format.one() - format.implicit_one();
  const Term below_one = sign(x) | select(reaches_one, format.one(), x.constant(0));
  return select(exponent < format.bias, below_one, (x + increment) & (fraction ^ -1));
}

Term to_float(const Format& to, Term x) {
  const Format& from = format_of(x);
  const auto [exponent, significand] = unpack(x);
  const Term size = pack(to, significand, exponent - (from.bias + from.mantissa));
  const Term special = select(is_nan(x), to.nan(), size.constant(to.infinity()));
  return select(is_finite(x), size, special) | sign_if(to, is_negative(x));
}

Term from_integer(const Format& to, Term x) {
  const DType from = x.type().element;
  const Format& holder = format_of(from);
  const Term zero = x.constant(DType::I32, 0);
  if (!is_signed(from)) return pack(to, x.cast(holder.word), zero);
  return pack(to, x.cast(holder.signed_word).apply(ScalarOp::Abs).bitcast(holder.word), zero) | sign_if(to, x < 0);
}

Term to_integer(DType to, Term x) {
  const Format& format = format_of(x);
  const auto [exponent, significand] = unpack(x);
  const Term scale = exponent - (format.bias + format.mantissa);
  const Term size = right(left(significand.cast(DType::U64), max(scale, 0)), max(-scale, 0)).cast(to);
  const Term negative = is_negative(x);
  const Term fitting = select(negative, is_signed(to) ? -size : size.constant(0), size);
  const Term limit =
      select(negative, static_cast<int64_t>(lowest_value(to)), size.constant(static_cast<int64_t>(highest_value(to))));
  return select(is_nan(x), 0, select(exponent < format.bias + bit_width(to) - is_signed(to), fitting, limit));
}

}  // namespace

Term apply(ScalarOp op, const std::vector<Term>& operands) {
  const Term a = operands[0];
  const Term b = operands[operands.size() > 1 ? 1 : 0];
  const int64_t sign_bit = ~format_of(a).magnitude_mask();
  switch (op) {
    case ScalarOp::Add: return add(a, b);
    case ScalarOp::Sub: return add(a, b ^ sign_bit);
    case ScalarOp::Mul: return multiply(a, b);
    case ScalarOp::Div: return divide(a, b);
    case ScalarOp::Min: return select(compare(ScalarOp::Lt, b, a) | is_nan(b), b, a);
    case ScalarOp::Max: return select(compare(ScalarOp::Lt, a, b) | is_nan(b), b, a);
    case ScalarOp::Eq:
    case ScalarOp::Lt:
    case ScalarOp::Le: return compare(op, a, b);
    case ScalarOp::Neg: return a ^ sign_bit;
    case ScalarOp::Abs: return magnitude(a);
    case ScalarOp::Sqrt: return square_root(a);
    case ScalarOp::Floor:
    case ScalarOp::RoundEven: return round_to_whole(op, a);
    case ScalarOp::MulAdd: return add(multiply(a, b), operands[2]);
    default: internal_error("{} does not take floats", to_string(op));
  }
}

Term fused_mul_add(Term a, Term b, Term c) {
  const Format& format = format_of(a);
  const WideParts product = exact_product(a, b);
  const Parts z = unpack_normalised(c);
  const Term exponent = select(is_zero(c), product.exponent, z.exponent);
  const DoubleWord addend = {select(is_zero(c), 0, z.significand << (format.width - 4 - format.mantissa)),
                             c.constant(0)};

  // Both numbers end in zeros, so a shift loses bits only where the sum hardly cancels.
  const Term swapped = product.exponent < exponent;
  const Term top = max(product.exponent, exponent);
  const Term opposed = is_negative(a ^ b ^ c);
  const DoubleWord kept = select(swapped, addend, product.number);
  const DoubleWord moved =
      negate_if(opposed, right_jammed(select(swapped, product.number, addend), top - min(product.exponent, exponent)));
  const Term low = kept.low + moved.low;
  const Term high = kept.high + moved.high + (low < kept.low).cast(format.word);
  const DoubleWord sum = negate_if(is_negative(high), {high, low});

  const Term dropped = select(equal(sum.high, 0), 0, top_bit(sum.high) + 1);
  const Term word = left(sum.high, dropped.constant(format.width) - dropped) | right_jammed(sum.low, dropped);
  const Term size = pack(format, word, top + dropped - (format.bias + point_of(format)));
  const Term finite = select(equal(word, 0), 0, size | sign(select(swapped, c, a ^ b) ^ high));

  const Term with_zero = select(is_zero(c), sign((a ^ b) & c), c);
  const Term unbounded =
      select(is_nan(c) | (opposed & !is_finite(c)), format.nan(), special_product(a, b) | sign(a ^ b));
  return select(is_finite(a) & is_finite(b), select(is_zero(a) | is_zero(b) | !is_finite(c), with_zero, finite),
                unbounded);
}

Term cast(DType to, DType from, Term x) {
  if (to == from) return x;
  if (from == DType::Bool) return select(x, format_of(to).one(), x.constant(format_of(to).word, 0));
  if (!is_float(from)) return from_integer(format_of(to), x);
  if (to == DType::Bool) return !is_zero(x);
  return is_float(to) ? to_float(format_of(to), x) : to_integer(to, x);
}

}  // namespace isorun::compiler::legalize::soft
