#include "compiler/legalize/passes.h"
#include "compiler/legalize/rewriter.h"
#include "format/target/matrix_instructions.h"

namespace isorun::compiler::legalize {
namespace {

bool is_lacking(const Instruction& instruction, const Target& target) {
  if (instruction.op != Op::DotProduct) return false;
  const auto& product = instruction.get<MatrixInstruction>();
  return target.kind == DeviceKind::Sim ||
         dot_product_lanes(target, product.lhs, product.rhs, product.needs_small_pairs) != product.shape.n;
}

class Expander final : public Rewriter {
 public:
  Expander(const Kernel& kernel, const Target& target) : Rewriter(kernel), target_(target) {}

 private:
  Values rewrite(const Instruction& old, const Values& operands) override {
    if (!is_lacking(old, target_)) return copy(old, operands);
    Builder& b = builder();
    const auto& product = old.get<MatrixInstruction>();
    const Value first = b.cast(product.accumulator, operands[0]);
    Value accumulators = operands[2];
    for (int step = 0; step < product.shape.k; ++step) {
      Value second = b.cast(product.accumulator, at_step(product, operands[1], step));
      if (operands.size() > 3)
        second =
            b.scalar(ScalarOp::Mul, {second, b.cast(product.accumulator, part_of(operands[3], DType::I16, step / 2))});
      accumulators = b.scalar(ScalarOp::Add, {accumulators, b.scalar(ScalarOp::Mul, {b.extract(first, step), second})});
    }
    return {accumulators};
  }

  /// Element number `place` of `type` in each of `words`.
  Value part_of(Value words, DType type, int place) {
    Builder& b = builder();
    const Value shift = b.constant(b.type(words), static_cast<Bits>(bit_width(type)) * place);
    return b.bitcast(type, b.cast(unsigned_of_size(type), b.scalar(ScalarOp::Shr, {words, shift})));
  }

  /// The elements of the second operand at one step of the sum.
  Value at_step(const MatrixInstruction& product, Value second, int step) {
    Builder& b = builder();
    const auto [m, n, k] = product.shape;
    if (b.type(second).element == DType::U32) {
      const int per_word = 4 / byte_size(product.rhs);
      return part_of(b.extract(second, step / per_word * n, n), product.rhs, step % per_word);
    }
    Values lanes;
    for (int lane = 0; lane < n; ++lane) lanes.push_back(b.extract(second, lane * k + step));
    return b.build(lanes);
  }

  const Target& target_;
};

}  // namespace

std::optional<Kernel> expand_dot_products(const Kernel& kernel, const Target& target) {
  const auto lacks = [&](const Instruction& instruction) { return is_lacking(instruction, target); };
  if (!any_instruction(kernel.body, lacks)) return std::nullopt;
  return Expander(kernel, target).run();
}

}  // namespace isorun::compiler::legalize
