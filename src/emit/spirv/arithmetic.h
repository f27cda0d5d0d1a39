#pragma once

#include "emit/spirv/assembler.h"

namespace isorun::emit::spirv {

/// ScalarOps on single lanes, with a guard wherever SPIR-V leaves a result undefined.
class Arithmetic {
 public:
  explicit Arithmetic(Assembler& out) : out_(out) {}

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
  Id saturate(DType to, DType from, Id x);
  Id test(spv::Op opcode, const Words& operands) { return out_.op(opcode, out_.type(DType::Bool), operands); }
  /// Forbids the driver to fuse or reassociate the instruction that made `id`.
  Id strict(Id id);

  Assembler& out_;
  std::unordered_map<Id, Sum> sums_;
};

}  // namespace isorun::emit::spirv
