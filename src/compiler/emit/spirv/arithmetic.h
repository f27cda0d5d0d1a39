#pragma once

#include "compiler/emit/spirv/assembler.h"

namespace isorun::compiler::emit::spirv {

/// ScalarOps on single lanes, with a guard wherever SPIR-V leaves a result undefined.
class Arithmetic {
 public:
  /// `hidden_zero` is a word that is zero, which the driver cannot know. Unless it `keeps_nans`, the driver may assume
  /// that no float is NaN.
  Arithmetic(Assembler& out, Id hidden_zero, bool keeps_nans)
      : out_(out), hidden_zero_(hidden_zero), keeps_nans_(keeps_nans) {}

  /// As isorun::apply.
  Id apply(ScalarOp op, DType result, DType operand, const Words& operands);
  Id select(DType type, Id condition, Id then, Id otherwise);
  Id cast(DType to, DType from, Id x);
  Id bitcast(DType to, DType from, Id x);

  /// `op` on a 32-bit integer and a number.
  Id with_number(ScalarOp op, Id x, int64_t number, DType type = DType::I32);

  /// A 32-bit integer as the sum of a value and a number, which lets an access use an immediate offset.
  struct Sum {
    Id base;
    int32_t offset;
  };
  Sum as_sum(Id x) const;

  /// The half float that an F16 was converted from, if it was.
  std::optional<Id> half_behind(Id x) const;
  /// The bits of a half float.
  Id from_half(Id half);

  /// A scalar in 32-bit words, the low one first, and back.
  Words to_words(DType type, Id x);
  Id from_words(DType type, const Words& words);

 private:
  std::optional<Id> fold(ScalarOp op, DType result, DType operand, const Words& operands);
  Id on_floats(ScalarOp op, DType type, const Words& x);
  Id on_integers(ScalarOp op, DType type, const Words& x);
  Id on_bools(ScalarOp op, const Words& x);
  Id round_even(DType type, Id x);
  Id add(DType type, Id a, Id b);
  Id divide(ScalarOp op, DType type, Id a, Id b);
  Id shift(ScalarOp op, DType type, Id x, Id count);
  /// The bits that an integer may have set, which are followed only far enough to spare shifts their guards.
  Bits bits_of(Id x) const;
  Id bounded(Id x, Bits possible);
  Id is_nan(DType type, Id x);
  Id hide(DType type, Id x);
  Words hide_zeros(DType type, Words operands);
  Id saturate(DType to, DType from, Id x);
  Id test(spv::Op opcode, const Words& operands) { return out_.op(opcode, out_.type(DType::Bool), operands); }
  /// Forbids the driver to fuse or reassociate the instruction that made `id`.
  Id strict(Id id);

  Assembler& out_;
  Id hidden_zero_;
  bool keeps_nans_;
  std::unordered_map<Id, Sum> sums_;
  std::unordered_map<Id, Id> halves_;
  std::unordered_map<Id, Bits> possible_bits_;
};

}  // namespace isorun::compiler::emit::spirv
