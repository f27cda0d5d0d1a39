#include "compiler/legalize/passes.h"
#include "compiler/legalize/rewriter.h"
#include "compiler/legalize/soft_float.h"

namespace isorun::compiler::legalize {
namespace {

class Floats final : public Rewriter {
 public:
  Floats(const Kernel& kernel, const FloatGaps& gaps) : Rewriter(kernel), gaps_(gaps) {}

 private:
  Type lower(Type type) const override {
    return gaps_.float64 && type.element == DType::F64 ? Type{DType::U64, type.lanes} : type;
  }

  bool is_missing(ScalarOp op, DType result, DType operand) const {
    if (op == ScalarOp::Select || (!is_float(result) && !is_float(operand))) return false;
    if (gaps_.float64 && (result == DType::F64 || operand == DType::F64)) return true;
    if (op == ScalarOp::Cast) return gaps_.int64 && (bit_width(result) == 64 || bit_width(operand) == 64);
    return gaps_.division && (op == ScalarOp::Div || op == ScalarOp::Sqrt);
  }

  Values rewrite(const Instruction& old, const Values& operands) override {
    if (old.op != Op::Scalar) return copy(old, operands);
    const DType to = result_type(old).element;
    const DType from = operand_type(old, 0).element;
    if (!is_missing(old.scalar, to, from)) return copy(old, operands);

    std::vector<Term> bits;
    for (const Value operand : operands)
      bits.push_back(term(operand).bitcast(is_float(from) ? unsigned_of_size(from) : from));
    const Term result = old.scalar == ScalarOp::Bitcast ? bits[0]
                        : old.scalar == ScalarOp::Cast  ? soft::cast(to, from, bits[0])
                                                        : soft::apply(old.scalar, bits);
    return {result.bitcast(lower({to}).element)};
  }

  FloatGaps gaps_;
};

}  // namespace

Kernel emulate_floats(const Kernel& kernel, const FloatGaps& gaps) { return Floats(kernel, gaps).run(); }

}  // namespace isorun::compiler::legalize
