#include <unordered_map>
#include "compiler/legalize/passes.h"
#include "compiler/legalize/rewriter.h"
#include "compiler/legalize/soft_float.h"

namespace isorun::compiler::legalize {
namespace {

class Floats final : public Rewriter {
 public:
  Floats(const Kernel& kernel, const FloatGaps& gaps, bool fuses) : Rewriter(kernel), gaps_(gaps), fuses_(fuses) {}

 private:
  bool lacks(DType type) const {
    return (gaps_.float32 && type == DType::F32) || (gaps_.float64 && type == DType::F64);
  }

  Type lower(Type type) const override {
    return lacks(type.element) ? Type{unsigned_of_size(type.element), type.lanes} : type;
  }

  bool is_missing(ScalarOp op, DType result, DType operand) const {
    if (op == ScalarOp::Select || (!is_float(result) && !is_float(operand))) return false;
    if (lacks(result) || lacks(operand)) return true;
    if (op == ScalarOp::MulAdd) return gaps_.mul_add;
    if (op == ScalarOp::Cast) return gaps_.int64 && (bit_width(result) == 64 || bit_width(operand) == 64);
    return gaps_.division && (op == ScalarOp::Div || op == ScalarOp::Sqrt);
  }

  Values rewrite(const Instruction& old, const Values& operands) override {
    if (old.op != Op::Scalar) return copy(old, operands);
    const DType to = result_type(old).element;
    const DType from = operand_type(old, 0).element;
    if (old.scalar == ScalarOp::RoundEven && quotients_.contains(operands[0].id))
      return {round_quotient(quotients_.at(operands[0].id))};
    if (!is_missing(old.scalar, to, from)) return copy(old, operands);
    const bool is_fused = fuses_ && old.scalar == ScalarOp::MulAdd;
    if (is_fused && to == DType::F32 && !gaps_.float64) return {mul_add_in_doubles(operands)};

    std::vector<Term> bits;
    for (const Value operand : operands)
      bits.push_back(term(operand).bitcast(is_float(from) ? unsigned_of_size(from) : from));
    const Term result = old.scalar == ScalarOp::Bitcast ? bits[0]
                        : old.scalar == ScalarOp::Cast  ? soft::cast(to, from, bits[0])
                        : is_fused                      ? soft::fused_mul_add(bits[0], bits[1], bits[2])
                                                        : soft::apply(old.scalar, bits);
    const Value value = result.bitcast(lower({to}).element);
    if (old.scalar == ScalarOp::Div && to == DType::F32 && !gaps_.float32) quotients_[value.id] = operands;
    return {value};
  }

  /// An F64 holds the product exactly. The sum is rounded to odd, by its exact error, so that rounding it again to F32
  /// does no harm.
  Value mul_add_in_doubles(const Values& operands) {
    const auto wide = [&](size_t place) { return term(operands[place]).cast(DType::F64); };
    const Term product = wide(0) * wide(1);
    const Term sum = product + wide(2);
    const Term added = sum - product;
    const Term error = (product - (sum - added)) + (wide(2) - added);
    const Term bits = sum.bitcast(DType::U64);
    const Term odd = (bits - ((bits ^ error.bitcast(DType::U64)) >> 63)) | 1;
    // The error is NaN where the sum is not finite.
    return select(error.apply(ScalarOp::Abs) > 0, odd.bitcast(DType::F64), sum).cast(DType::F32);
  }

  /// Quantising rounds a quotient. The device's own, which may be 2.5 units in the last place out, gives the same whole
  /// number unless it lies that near a half.
  Value round_quotient(const Values& operands) {
    using enum ScalarOp;
    Builder& b = builder();
    const auto number = [&](double value) { return b.constant({DType::F32}, from_double(DType::F32, value)); };
    const Value rough = b.scalar(Div, operands);
    const Value whole = b.scalar(RoundEven, {rough});
    const Value distance =
        b.scalar(MulAdd, {b.scalar(Abs, {rough}), number(0x1p-20), b.scalar(Abs, {b.scalar(Sub, {rough, whole})})});
    const Value is_ordinary =
        b.scalar(And, {b.scalar(Lt, {number(0x1p-100), operands[1]}), b.scalar(Lt, {operands[1], number(0x1p100)})});
    const Value is_sure = b.scalar(And, {b.scalar(Lt, {distance, number(0.5)}), is_ordinary});
    Value all = b.extract(is_sure, 0);
    for (int lane = 1; lane < b.type(is_sure).lanes; ++lane) all = b.scalar(And, {all, b.extract(is_sure, lane)});

    // A loop of one trip keeps the long way from being hoisted out of the branch.
    const auto exactly = [&](Value, const Values& carried) {
      const Term quotient =
          soft::apply(Div, std::vector{term(carried[0]).bitcast(DType::U32), term(operands[1]).bitcast(DType::U32)});
      return Values{b.scalar(RoundEven, {quotient.bitcast(DType::F32)})};
    };
    return b.branch(all, [&] { return Values{whole}; }, [&] { return b.loop(b.index(1), {operands[0]}, exactly); })[0];
  }

  FloatGaps gaps_;
  bool fuses_;
  /// The operands of each F32 division, by its new result.
  std::unordered_map<int, Values> quotients_;
};

}  // namespace

Kernel emulate_floats(const Kernel& kernel, const FloatGaps& gaps, bool fuses) {
  return Floats(kernel, gaps, fuses).run();
}

}  // namespace isorun::compiler::legalize
