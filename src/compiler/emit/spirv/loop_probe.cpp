#include "compiler/emit/spirv/loop_probe.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/kernel/builder.h"

namespace isorun::compiler::emit::spirv {
namespace {

using kernel::Op;
using kernel::Value;
using kernel::Values;

/// A bound on how often one run of `block` reaches the end of a loop. `counts` bounds each value.
double most_iterations(const kernel::Block& block, std::vector<double>& counts) {
  // An unrolled loop becomes two, and each is entered once more to be left.
  constexpr double kExits = 2;
  double total = 0;
  for (const kernel::Instruction& instruction : block.instructions) {
    if (instruction.op == Op::Constant)
      counts[instruction.results[0].id] =
          std::max<double>(static_cast<int64_t>(instruction.get<kernel::Literal>().bits), 0);
    if (instruction.op == Op::Repeat) return HUGE_VAL;
    double inner = 0;
    for (const kernel::Block& child : instruction.blocks) inner += most_iterations(child, counts);
    total += instruction.op == Op::For ? (counts[instruction.operands[0].id] + kExits) * (inner + 1) : inner;
  }
  return total;
}

}  // namespace

kernel::Kernel with_loop_probe(kernel::Kernel kernel, int64_t budget) {
  std::vector<double> counts(kernel.types.size(), HUGE_VAL);
  const bool may_overrun = most_iterations(kernel.body, counts) >= static_cast<double>(budget);

  kernel::Builder b(kernel);
  const int alarm = b.add_memory({.element = DType::I32});
  const Value steps = b.add_argument(DType::I32);
  const Value tag = b.add_argument(DType::I32);
  if (may_overrun) {
    const Value done = b.loop(steps, {b.index(0)}, [&](Value, const Values& count) {
      return Values{b.scalar(ScalarOp::Add, {count[0], b.index(1)})};
    })[0];
    b.store(alarm, b.index(0), tag, b.scalar(ScalarOp::Lt, {done, steps}));
  }
  return kernel;
}

}  // namespace isorun::compiler::emit::spirv
