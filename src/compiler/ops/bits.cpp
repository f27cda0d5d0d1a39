#include "compiler/ops/bits.h"

#include <cmath>

#include "base/small_float.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/conversion.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::ops {
namespace {

Expr with_sign(const Expr& x, bool is_signed) { return cast(integer_type(bit_width(x.type()), is_signed), x); }

/// The bits of any number, zero-extended to 32 or 64.
Expr word_of(const Expr& x) {
  const int width = bit_width(x.type());
  return cast(width > 32 ? DType::U64 : DType::U32, reinterpret(integer_type(width, false), x));
}

Expr from_word(DType type, const Expr& word) {
  return reinterpret(type, cast(integer_type(bit_width(type), false), word));
}

Expr low_bits(const Expr& word, int64_t count) { return constant_bits(word.type(), (Bits{1} << count) - 1); }

int mantissa_bits_of(DType type) {
  return type == DType::F64 ? 52 : type == DType::F32 ? 23 : float_format(type).mantissa_bits;
}

Expr ones_in_word(Expr word) {
  const int width = bit_width(word.type());
  const auto repeated = [&](Bits byte) { return constant_bits(word.type(), (~Bits{0} / 255 * byte) >> (64 - width)); };
  word = word - ((word >> 1) & repeated(0x55));
  word = (word & repeated(0x33)) + ((word >> 2) & repeated(0x33));
  word = (word + (word >> 4)) & repeated(0x0F);
  return (word * repeated(1)) >> (width - 8);
}

}  // namespace

DType integer_type(int bits, bool is_signed) {
  const std::optional<DType> type = parse_dtype(isorun::format("{}{}", is_signed ? 'i' : 'u', bits));
  if (!type) user_error("no integer type has {} bits", bits);
  return *type;
}

Expr shift_right_logical(const Expr& x, const Expr& count) {
  return cast(x.type(), with_sign(x, false) >> with_sign(count, false));
}

Expr shift_right_arithmetic(const Expr& x, const Expr& count) {
  return cast(x.type(), with_sign(x, true) >> with_sign(count, true));
}

Expr count_ones(const Expr& x) { return cast(x.type(), ones_in_word(word_of(x))); }

Expr count_leading_zeros(const Expr& x) {
  const int width = bit_width(x.type());
  Expr smeared = word_of(x);
  for (int shift = 1; shift < width; shift *= 2) smeared = smeared | (smeared >> shift);
  return cast(x.type(), width - ones_in_word(smeared));
}

Expr total_order_key(const Expr& x) {
  const int width = bit_width(x.type());
  const Expr bits = cast(width > 32 ? DType::I64 : DType::I32, reinterpret(integer_type(width, true), x));
  return select(lt(bits, 0), bits ^ low_bits(bits, width - 1), bits);
}

Expr next_after(const Expr& x, const Expr& toward) {
  const Expr bits = word_of(x);
  const Expr smallest = (word_of(toward) & (low_bits(bits, bit_width(x.type()) - 1) + 1)) | 1;
  const Expr stepped = select(eq(x, 0), smallest, select(lt(x, toward) ^ lt(x, 0), bits + 1, bits - 1));
  const Expr is_ordered = lt(x, toward) | gt(x, toward);
  return select(is_ordered, from_word(x.type(), stepped), select(math::is_nan(x), x, toward));
}

Expr reduce_precision(const Expr& x, int64_t exponent_bits, int64_t mantissa_bits) {
  if (exponent_bits < 1 || mantissa_bits < 0) user_error("e{}m{} is not a format", exponent_bits, mantissa_bits);
  Expr result = x;
  if (const int64_t dropped = mantissa_bits_of(x.type()) - mantissa_bits; dropped > 0) {
    const Expr bits = word_of(x);
    const Expr rounded = bits + low_bits(bits, dropped - 1) + ((bits >> dropped) & 1);
    result = from_word(x.type(), rounded >> dropped << dropped);
  }
  if (exponent_bits < bit_width(x.type()) - 1 - mantissa_bits_of(x.type())) {
    const int greatest = (1 << (exponent_bits - 1)) - 1;
    const Expr wide = widen(result);
    const Expr size = select(lt(abs(wide), like(wide, std::ldexp(1, 1 - greatest))), like(wide, 0), abs(wide));
    const Expr overflows = ge(size, like(wide, std::ldexp(1, greatest + 1)));
    result = cast(x.type(), math::copysign(select(overflows, like(wide, INFINITY), size), wide));
  }
  // A format with no mantissa has no NaN.
  return select(math::is_nan(x), mantissa_bits == 0 ? like(x, INFINITY) : x, result);
}

Tensor reinterpret_elements(Builder& b, const Tensor& x, DType type) {
  const auto width = [](DType t) { return t == DType::Bool ? 1 : bit_width(t); };
  const auto word = [](const Expr& e) { return e.type() == DType::Bool ? cast(DType::U32, e) : word_of(e); };
  const auto element = [&](const Expr& e) { return type == DType::Bool ? ne(e & 1, 0) : from_word(type, e); };
  const int from = width(x.type);
  const int to = width(type);
  if (from == to) return unary(b, x, [&](const Expr& e) { return reinterpret(type, e); });
  if (from > to) {
    return b.map(joined(x.shape, {from / to}), [&](const Position& p) {
      const Expr whole = word(x.at(erased(p, x.rank())));
      return element(whole >> cast(whole.type(), p.back() * to));
    });
  }
  require_min_rank(x, 1, "the input");
  require_equal(b, x.shape.back(), to / from, "the last dimension and the number of parts in an element");
  return b.map(erased(x.shape, x.rank() - 1), [&](const Position& p) {
    Expr whole = constant(to > 32 ? DType::U64 : DType::U32, 0);
    for (int part = 0; part < to / from; ++part) {
      whole = whole | (cast(whole.type(), word(x.at(joined(p, {part})))) << part * from);
    }
    return element(whole);
  });
}

}  // namespace isorun::compiler::ops
