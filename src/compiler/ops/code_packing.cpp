#include "compiler/ops/code_packing.h"

#include <bit>
#include <numeric>

#include "compiler/ops/elementwise.h"

namespace isorun::compiler::ops {
namespace {

struct GroupLayout {
  GroupLayout(const CodeGroups& groups, DType word) : word_bits(bit_width(word)) {
    if (word != DType::U8 && word != DType::U32) user_error("words must be u8 or u32, not {}", to_string(word));
    if (groups.radix < 2 || groups.radix > 256 || groups.size < 1) {
      user_error("groups of {} codes of radix {} are out of range", groups.size, groups.radix);
    }
    int64_t power = 1;
    for (int64_t k = 0; k < groups.size; ++k) {
      powers.emplace_back(power);
      if (__builtin_mul_overflow(power, groups.radix, &power)) user_error("a group of codes needs more than 63 bits");
    }
    bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(power - 1)));
    type = bits > 32 ? DType::U64 : DType::U32;
  }

  Expr words_for(const Expr& codes) const { return ceil_div(ceil_div(codes, powers.size()) * bits, word_bits); }

  int word_bits;
  int bits;
  /// What a group is computed in.
  DType type;
  /// What each digit is worth.
  Exprs powers;
};

/// Field number `place` of `to` bits in the stream of bits whose fields of `from` bits `field` gives.
Expr regroup_bits(int from, int to, const Expr& place, FunctionRef<Expr(const Expr&)> field) {
  const Expr first = floor_div(place * to, from);
  const Expr skipped = floor_mod(place * to, from);
  const Expr head = field(first);
  Expr result = head >> cast(head.type(), skipped);
  for (int k = 1; k * from < to + from - std::gcd(from, to); ++k) {
    result = result | field(first + k) << cast(head.type(), k * from - skipped);
  }
  return result & constant_bits(head.type(), (Bits{1} << to) - 1);
}

}  // namespace

Tensor pack_codes(Builder& b, const Tensor& codes, int axis, const CodeGroups& groups, DType type) {
  require_type(codes, DType::U8, "the codes");
  const GroupLayout layout(groups, type);
  const Expr& count = codes.shape[axis];
  return b.map(replaced(codes.shape, axis, layout.words_for(count)), [&](const Position& p) {
    return cast(type, regroup_bits(layout.bits, layout.word_bits, p[axis], [&](const Expr& group) {
                  Expr number = constant(layout.type, 0);
                  for (int64_t k = 0; k < groups.size; ++k) {
                    const Expr place = group * groups.size + k;
                    const Expr code = codes.at(replaced(p, axis, place), lt(place, count));
                    number = number + cast(layout.type, code) * layout.powers[k];
                  }
                  return number;
                }));
  });
}

Tensor unpack_codes(Builder& b, const Tensor& words, int axis, const CodeGroups& groups, const Expr& count) {
  const GroupLayout layout(groups, words.type);
  const Expr length = checked_size(b, count, "cannot unpack {} codes", {count});
  require_equal(b, words.shape[axis], layout.words_for(length), "the given and the needed number of words");
  const Tensor powers = b.from_elements(layout.type, {groups.size}, layout.powers);
  return b.map(replaced(words.shape, axis, length), [&](const Position& p) {
    const Expr group = floor_div(p[axis], groups.size);
    const Expr number = regroup_bits(layout.word_bits, layout.bits, group, [&](const Expr& word) {
      return cast(layout.type, words.at(replaced(p, axis, word), lt(word, words.shape[axis])));
    });
    return cast(DType::U8, number / powers.at({floor_mod(p[axis], groups.size)}) % groups.radix);
  });
}

}  // namespace isorun::compiler::ops
