#include "compiler/legalize/passes.h"
#include "compiler/legalize/rewriter.h"
#include "format/target/matrix_instructions.h"

namespace isorun::compiler::legalize {
namespace {

bool is_lacking(const Kernel& kernel, const Instruction& instruction, const Target& target) {
  if (instruction.op != Op::DotProduct) return false;
  const auto operand = [&](size_t place) { return kernel.type(instruction.operands[place]); };
  return target.kind == DeviceKind::Sim ||
         dot_product_lanes(target, operand(0).element, operand(1).element,
                           instruction.get<MatrixInstruction>().needs_small_pairs) != operand(2).lanes;
}

class Expander final : public Rewriter {
 public:
  Expander(const Kernel& kernel, const Target& target) : Rewriter(kernel), target_(target) {}

 private:
  Values rewrite(const Instruction& old, const Values& operands) override {
    if (!is_lacking(source(), old, target_)) return copy(old, operands);
    Builder& b = builder();
    const int k = operand_type(old, 0).lanes;
    const Value first = b.cast(DType::I32, operands[0]);
    const Value second = b.cast(DType::I32, operands[1]);
    Value accumulators = operands[2];
    for (int step = 0; step < k; ++step) {
      Values lanes;
      for (int lane = 0; lane < result_type(old).lanes; ++lane) lanes.push_back(b.extract(second, lane * k + step));
      accumulators =
          b.scalar(ScalarOp::Add, {accumulators, b.scalar(ScalarOp::Mul, {b.extract(first, step), b.build(lanes)})});
    }
    return {accumulators};
  }

  const Target& target_;
};

}  // namespace

std::optional<Kernel> expand_dot_products(const Kernel& kernel, const Target& target) {
  const auto lacks = [&](const Instruction& instruction) { return is_lacking(kernel, instruction, target); };
  if (!any_instruction(kernel.body, lacks)) return std::nullopt;
  return Expander(kernel, target).run();
}

}  // namespace isorun::compiler::legalize
