#include <algorithm>

#include "base/error.h"
#include "compiler/legalize/passes.h"
#include "compiler/legalize/rewriter.h"

namespace isorun::compiler::legalize {
namespace {

/// A 64-bit integer as two U32s.
struct WordPair {
  Term low;
  Term high;
};

Term as_signed(Term word) { return word.bitcast(DType::I32); }
Term sign_fill(Term word) { return (as_signed(word) >> 31).bitcast(DType::U32); }
Term is_zero(WordPair x) { return equal(x.low | x.high, 0); }
WordPair from_word(Term word) { return {word, word.constant(0)}; }

WordPair select(Term condition, WordPair a, WordPair b) {
  return {select(condition, a.low, b.low), select(condition, a.high, b.high)};
}

WordPair operator+(WordPair a, WordPair b) {
  const Term low = a.low + b.low;
  return {low, a.high + b.high + (low < a.low).cast(DType::U32)};
}

WordPair operator-(WordPair a, WordPair b) {
  return {a.low - b.low, a.high - b.high - (a.low < b.low).cast(DType::U32)};
}

WordPair negate(WordPair x) { return from_word(x.low.constant(0)) - x; }
WordPair negate_if(Term condition, WordPair x) { return select(condition, negate(x), x); }

Term high_product(Term a, Term b) {
  const Term cross = (a >> 16) * (b & 0xffff) + (((a & 0xffff) * (b & 0xffff)) >> 16);
  const Term other_cross = (a & 0xffff) * (b >> 16) + (cross & 0xffff);
  return (a >> 16) * (b >> 16) + (cross >> 16) + (other_cross >> 16);
}

WordPair operator*(WordPair a, WordPair b) {
  return {a.low * b.low, high_product(a.low, b.low) + a.low * b.high + a.high * b.low};
}

Term less(WordPair a, WordPair b, bool has_sign) {
  const Term by_high = has_sign ? as_signed(a.high) < as_signed(b.high) : a.high < b.high;
  return select(equal(a.high, b.high), a.low < b.low, by_high);
}

Term shift_high(WordPair x, Operand count, bool has_sign) {
  const Term by = count.beside(x.high);
  return has_sign ? (as_signed(x.high) >> as_signed(by)).bitcast(DType::U32) : x.high >> by;
}

WordPair shift(ScalarOp op, WordPair x, WordPair count, bool has_sign) {
  const Term n = count.low & 31;
  const Term within_word = equal(count.low & 32, 0);
  const Term fill = op == ScalarOp::Shr && has_sign ? sign_fill(x.high) : n.constant(0);
  const auto limited = [&](WordPair near, WordPair far) {
    return select(equal(count.high, 0) & (count.low < 64), select(within_word, near, far), {fill, fill});
  };
  if (op == ScalarOp::Shl) return limited({x.low << n, (x.high << n) | (x.low >> 1 >> (n ^ 31))}, {fill, x.low << n});
  const Term high = shift_high(x, n, has_sign);
  return limited({(x.low >> n) | (x.high << 1 << (n ^ 31)), high}, {high, fill});
}

/// For a count from 1 to 63.
WordPair shift(ScalarOp op, WordPair x, int count, bool has_sign) {
  if (op == ScalarOp::Shl) {
    if (count >= 32) return {x.low.constant(0), x.low << (count - 32)};
    return {x.low << count, (x.high << count) | (x.low >> (32 - count))};
  }
  if (count >= 32) return {shift_high(x, count - 32, has_sign), has_sign ? sign_fill(x.high) : x.low.constant(0)};
  return {(x.low >> count) | (x.high << (32 - count)), shift_high(x, count, has_sign)};
}

/// The quotient and remainder of unsigned numbers. Each step takes off an F32 estimate of the quotient that is too
/// small by at most one part in 2^18, even with the loosest division that Vulkan allows, so four leave one to correct.
std::pair<WordPair, WordPair> divide_unsigned(WordPair a, WordPair b) {
  const auto real = [&](double value) {
    return a.low.constant(static_cast<int64_t>(from_double(DType::F32, value))).bitcast(DType::F32);
  };
  const auto estimate = [&](WordPair x) { return x.high.cast(DType::F32) * real(0x1p32) + x.low.cast(DType::F32); };
  const Term reciprocal = real(1 - 0x1p-19).apply(ScalarOp::Div, {estimate(b)});

  WordPair quotient = from_word(a.low.constant(0));
  for (int step = 0; step < 4; ++step) {
    const Term guess = estimate(a) * reciprocal;
    const Term high = (guess * real(0x1p-32)).cast(DType::U32);
    const WordPair digit{(guess - high.cast(DType::F32) * real(0x1p32)).cast(DType::U32), high};
    a = a - digit * b;
    quotient = quotient + digit;
  }
  const Term done = less(a, b, false);
  return {quotient + from_word((!done).cast(DType::U32)), select(done, a, a - b)};
}

WordPair divide(ScalarOp op, WordPair a, WordPair b, bool has_sign) {
  const Term a_negative = as_signed(a.high) < 0;
  const Term b_negative = as_signed(b.high) < 0;
  const auto [quotient, remainder] =
      has_sign ? divide_unsigned(negate_if(a_negative, a), negate_if(b_negative, b)) : divide_unsigned(a, b);
  WordPair result = op == ScalarOp::Div ? quotient : remainder;
  if (has_sign) result = negate_if(op == ScalarOp::Div ? a_negative ^ b_negative : a_negative, result);
  return select(is_zero(b), b, result);
}

WordPair compute(ScalarOp op, WordPair a, WordPair b, bool has_sign) {
  switch (op) {
    case ScalarOp::Add: return a + b;
    case ScalarOp::Sub: return a - b;
    case ScalarOp::Mul: return a * b;
    case ScalarOp::Div:
    case ScalarOp::Rem: return divide(op, a, b, has_sign);
    case ScalarOp::Min: return select(less(a, b, has_sign), a, b);
    case ScalarOp::Max: return select(less(a, b, has_sign), b, a);
    case ScalarOp::And:
    case ScalarOp::Or:
    case ScalarOp::Xor: return {a.low.apply(op, {b.low}), a.high.apply(op, {b.high})};
    case ScalarOp::Shl:
    case ScalarOp::Shr: return shift(op, a, b, has_sign);
    case ScalarOp::Neg: return negate(a);
    case ScalarOp::Abs: return has_sign ? negate_if(as_signed(a.high) < 0, a) : a;
    case ScalarOp::Cast:
    case ScalarOp::Bitcast: return a;
    default: internal_error("{} does not take integers", to_string(op));
  }
}

bool is_64_bit(Type type) { return bit_width(type.element) == 64; }

/// A wide value becomes a U32 vector of all its low words and then all its high words.
class Int64 final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Type lower(Type type) const override { return is_64_bit(type) ? Type{DType::U32, 2 * type.lanes} : type; }

  WordPair split(Value value) {
    if (const auto found = halves_.find(value.id); found != halves_.end()) return found->second;
    const int lanes = builder().type(value).lanes / 2;
    return {term(builder().extract(value, 0, lanes)), term(builder().extract(value, lanes, lanes))};
  }

  Value join(WordPair x) {
    const Value value = builder().build({x.low, x.high});
    halves_.emplace(value.id, x);
    return value;
  }

  Values rewrite(const Instruction& old, const Values& operands) override {
    if (old.op == Op::Store && is_64_bit(operand_type(old, 1))) {
      store(old, operands);
      return {};
    }
    if (old.op == Op::Scalar && is_64_bit(operand_type(old, operands.size() - 1))) return {scalar(old, operands)};
    if (old.results.empty() || !is_64_bit(result_type(old))) return copy(old, operands);

    const Type word{DType::U32, result_type(old).lanes};
    switch (old.op) {
      case Op::Constant: {
        const Bits bits = old.get<Literal>().bits;
        if (bits > 0 && bits < 64) shift_counts_.emplace(old.results[0].id, static_cast<int>(bits));
        return {join({term(builder().constant(word, bits & 0xffffffff)), term(builder().constant(word, bits >> 32))})};
      }
      case Op::Argument: return copy(old, operands);
      case Op::Scalar: return {widen(term(operands[0]))};
      case Op::Load: return {load(old, operands)};
      default: return {join({on_half(old, operands, &WordPair::low), on_half(old, operands, &WordPair::high)})};
    }
  }

  /// An instruction that only moves lanes about, on one half of each operand.
  Term on_half(Instruction instruction, const Values& operands, Term WordPair::* half) {
    const Type word{DType::U32, result_type(instruction).lanes};
    for (size_t i = 0; i < operands.size(); ++i) instruction.operands[i] = split(operands[i]).*half;
    return term(builder().append(std::move(instruction), {word})[0]);
  }

  Value widen(Term narrow) {
    const Term low = narrow.cast(DType::U32);
    return join(is_signed(narrow.type().element) ? WordPair{low, sign_fill(low)} : from_word(low));
  }

  Value scalar(const Instruction& old, const Values& operands) {
    const WordPair b = split(operands.back());
    if (old.scalar == ScalarOp::Select) return join(select(term(operands[0]), split(operands[1]), b));
    const WordPair a = split(operands[0]);
    const bool has_sign = is_signed(operand_type(old, 0).element);
    const Type result = result_type(old);
    if (old.scalar == ScalarOp::Shl || old.scalar == ScalarOp::Shr) {
      const auto count = shift_counts_.find(old.operands[1].id);
      if (count != shift_counts_.end()) return join(shift(old.scalar, a, count->second, has_sign));
    }
    if (is_64_bit(result)) return join(compute(old.scalar, a, b, has_sign));
    switch (old.scalar) {
      case ScalarOp::Eq: return equal(a.low, b.low) & equal(a.high, b.high);
      case ScalarOp::Lt: return less(a, b, has_sign);
      case ScalarOp::Le: return !less(b, a, has_sign);
      default: return result.element == DType::Bool ? !is_zero(a) : a.low.cast(result.element);
    }
  }

  /// Where an access finds its words. Consecutive elements have them in memory's order, and a gather in the value's.
  struct Access {
    Value position;
    Value mask;
    int alignment;
    bool interleaved;
  };

  Access access_of(const Instruction& old, const Values& operands, size_t mask_place) {
    const Term position = term(operands[0]) * 2;
    const bool consecutive = position.type().lanes == 1;
    Value mask = mask_place < operands.size() ? operands[mask_place] : Value{};
    if (mask.defined() && builder().type(mask).lanes > 1) {
      mask = builder().build({mask, mask});
      if (consecutive) mask = transpose(mask, 2);
    }
    if (consecutive) return {position, mask, 2 * std::max(old.get<Alignment>().elements, 1), true};
    return {builder().build({position, position + 1}), mask, 1, false};
  }

  /// Reads `vector` as a matrix of `rows`, column by column.
  Value transpose(Value vector, int rows) {
    const int columns = builder().type(vector).lanes / rows;
    if (rows == 1 || columns == 1) return vector;
    Values lanes;
    for (int i = 0; i < rows * columns; ++i) lanes.push_back(builder().extract(vector, i % rows * columns + i / rows));
    return builder().build(lanes);
  }

  Value load(const Instruction& old, const Values& operands) {
    const int lanes = result_type(old).lanes;
    const Access access = access_of(old, operands, 1);
    const Value words = builder().load(old.memory, access.position, 2 * lanes, access.mask, access.alignment);
    return access.interleaved ? transpose(words, lanes) : words;
  }

  void store(const Instruction& old, const Values& operands) {
    const Access access = access_of(old, operands, 2);
    const Value words = access.interleaved ? transpose(operands[1], 2) : operands[1];
    builder().store(old.memory, access.position, words, access.mask, access.alignment);
  }

  std::unordered_map<int32_t, WordPair> halves_;
  /// The old values that are constants from 1 to 63.
  std::unordered_map<int32_t, int> shift_counts_;
};

}  // namespace

Kernel split_int64(const Kernel& kernel) {
  ISORUN_ASSERT(kernel.index_type == DType::I32);
  return Int64(kernel).run();
}

}  // namespace isorun::compiler::legalize
