#include <algorithm>
#include <bit>

#include "compiler/legalize/passes.h"
#include "compiler/legalize/rewriter.h"

namespace isorun::compiler::legalize {
namespace {

constexpr int kWordBytes = 4;

DType word_for(DType type) { return is_signed(type) ? DType::I32 : DType::U32; }

/// The low bits of a word, extended as a `type`.
Term wrap(DType type, Term word) {
  const int unused = 32 - bit_width(type);
  word = word.bitcast(word_for(type));
  return is_signed(type) ? (word << unused) >> unused : word & static_cast<int64_t>(highest_value(type));
}

/// Whether the Shared memories would fit in `limit` bytes with a word for each small element.
bool fits_widened(const Kernel& kernel, int64_t limit) {
  constexpr int64_t kAlignment = 16;
  int64_t bytes = 0;
  for (const Memory& memory : kernel.memories) {
    if (memory.space != Space::Shared) continue;
    bytes +=
        (memory.elements * std::max(byte_size(memory.element), kWordBytes) + kAlignment - 1) / kAlignment * kAlignment;
  }
  return bytes <= limit;
}

/// A small integer becomes a word, extended by its sign. Memory is either widened likewise or packed as it was.
class SmallInts final : public Rewriter {
 public:
  SmallInts(const Kernel& kernel, int64_t shared_bytes)
      : Rewriter(kernel), packs_shared_(!fits_widened(kernel, shared_bytes)) {}

 private:
  Type lower(Type type) const override {
    return is_small_int(type.element) ? Type{word_for(type.element), type.lanes} : type;
  }

  bool is_packed(const Memory& memory) const {
    return is_small_int(memory.element) &&
           (memory.space == Space::Global || (memory.space == Space::Shared && packs_shared_));
  }

  Memory lower_memory(Memory memory) const override {
    if (!is_packed(memory)) return Rewriter::lower_memory(memory);
    memory.elements = (memory.elements * byte_size(memory.element) + kWordBytes - 1) / kWordBytes;
    memory.element = DType::U32;
    return memory;
  }

  Values rewrite(const Instruction& old, const Values& operands) override {
    if (old.op == Op::Scalar) return {scalar(old, operands)};
    if (old.op == Op::Load && is_packed(source().memories[old.memory])) return {load(old, operands)};
    if (old.op != Op::Store || !is_packed(source().memories[old.memory])) return copy(old, operands);
    store(old, operands);
    return {};
  }

  Value scalar(const Instruction& old, const Values& operands) {
    const DType type = result_type(old).element;
    const DType holder = lower({type}).element;
    const Term result = old.scalar == ScalarOp::Cast      ? term(operands[0]).cast(holder)
                        : old.scalar == ScalarOp::Bitcast ? term(operands[0]).bitcast(holder)
                                                          : term(copy(old, operands)[0]);
    if (!is_small_int(type) || old.scalar == ScalarOp::Select) return result;
    if (old.scalar != ScalarOp::Cast || !is_float(operand_type(old, 0).element)) return wrap(type, result);
    return min(max(result, static_cast<int64_t>(lowest_value(type))), static_cast<int64_t>(highest_value(type)));
  }

  /// A load or store on packed memory.
  struct Access {
    Type type;
    Term position;
    Value mask;
    int per_word;
    /// The alignment of the first word, if the access is of whole words; else 0.
    int word_alignment;

    int bits() const { return bit_width(type.element); }
    Term word_of(Term place) const { return place >> std::countr_zero(static_cast<unsigned>(per_word)); }
    Term shift_of(Term place) const { return (place.cast(DType::U32) & (per_word - 1)) * bits(); }
  };

  Access access_of(const Instruction& old, const Values& operands, Type type, size_t mask_place) {
    const Term position = term(operands[0]);
    const Value mask = mask_place < operands.size() ? operands[mask_place] : Value{};
    const int per_word = kWordBytes / byte_size(type.element);
    const bool whole = position.type().lanes == 1 && type.lanes % per_word == 0 &&
                       (!mask.defined() || builder().type(mask).lanes == 1);
    return {type, position, mask, per_word, whole ? old.get<Alignment>().elements / per_word : 0};
  }

  Term lane_of(Value value, int lane) { return term(builder().extract(value, lane)); }

  Term place_of(const Access& access, int lane) {
    return access.position.type().lanes > 1 ? lane_of(access.position, lane) : access.position + lane;
  }

  Value load(const Instruction& old, const Values& operands) {
    const Access access = access_of(old, operands, result_type(old), 1);
    const int lanes = access.type.lanes;
    Values parts;
    if (access.word_alignment > 0) {
      const Value words = builder().load(old.memory, access.word_of(access.position), lanes / access.per_word,
                                         access.mask, access.word_alignment);
      for (int i = 0; i < lanes; ++i)
        parts.push_back(lane_of(words, i / access.per_word) >> (i % access.per_word * access.bits()));
      return wrap(access.type.element, term(builder().build(parts)));
    }
    for (int i = 0; i < lanes; ++i) parts.push_back(place_of(access, i));
    const Term places = term(builder().build(parts));
    const Term words = term(builder().load(old.memory, access.word_of(places), lanes, access.mask));
    return wrap(access.type.element, words >> access.shift_of(places));
  }

  void store(const Instruction& old, const Values& operands) {
    const Access access = access_of(old, operands, operand_type(old, 1), 2);
    const Term values = wrap(unsigned_of_size(access.type.element), term(operands[1]));
    if (access.word_alignment > 0) {
      Values words;
      for (int i = 0; i < access.type.lanes; i += access.per_word) {
        Term word = lane_of(values, i);
        for (int j = 1; j < access.per_word; ++j) word = word | (lane_of(values, i + j) << (j * access.bits()));
        words.push_back(word);
      }
      builder().store(old.memory, access.word_of(access.position), builder().build(words), access.mask,
                      access.word_alignment);
      return;
    }
    for (int i = 0; i < access.type.lanes; ++i) {
      const auto write = [&] {
        store_part(old.memory, access, place_of(access, i), lane_of(values, i));
        return Values{};
      };
      if (access.mask.defined()) {
        builder().branch(lane_of(access.mask, i), write);
      } else {
        write();
      }
    }
  }

  /// Other threads may be writing the rest of the word, so the part is cleared and then set by atomics.
  void store_part(int memory, const Access& access, Term place, Term value) {
    const Term shift = access.shift_of(place);
    const auto update = [&](ScalarOp op, Term operand) {
      builder().append({.op = Op::Atomic,
                        .scalar = op,
                        .memory = memory,
                        .attribute = Ordering{false},
                        .operands = {access.word_of(place), operand}},
                       {{DType::U32}});
    };
    update(ScalarOp::And, (value.constant((1 << access.bits()) - 1) << shift) ^ -1);
    update(ScalarOp::Or, value << shift);
  }

  bool packs_shared_;
};

}  // namespace

bool is_small_int(DType type) { return is_integer(type) && bit_width(type) < 32; }

Kernel widen_small_ints(const Kernel& kernel, int64_t shared_bytes) { return SmallInts(kernel, shared_bytes).run(); }

}  // namespace isorun::compiler::legalize
