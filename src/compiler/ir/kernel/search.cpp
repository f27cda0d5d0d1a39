#include <algorithm>

#include "compiler/ir/kernel/ir.h"

namespace isorun::compiler::kernel {

bool any_instruction(const Block& block, FunctionRef<bool(const Instruction&)> matches) {
  const auto inside = [&](const Block& inner) { return any_instruction(inner, matches); };
  return std::ranges::any_of(block.instructions, [&](const Instruction& instruction) {
    return matches(instruction) || std::ranges::any_of(instruction.blocks, inside);
  });
}

bool has_operation(const Block& block, Op op) {
  return any_instruction(block, [&](const Instruction& instruction) { return instruction.op == op; });
}

}  // namespace isorun::compiler::kernel
