#include <algorithm>

#include "compiler/ir/kernel/ir.h"

namespace isorun::compiler::kernel {
namespace {

bool is_removable(Op op) { return is_pure(op) || op == Op::Load || op == Op::MatrixLoad || op == Op::CooperativeLoad; }

/// Walks backwards, so that every use is seen before its definition.
void sweep(Block& block, std::vector<bool>& used) {
  for (const Value value : block.yields) used[value.id] = true;
  std::vector<Instruction> kept;
  for (auto instruction = block.instructions.rbegin(); instruction != block.instructions.rend(); ++instruction) {
    if (is_removable(instruction->op) && !used[instruction->results[0].id]) continue;
    for (Block& inner : instruction->blocks) sweep(inner, used);
    for (const Value operand : instruction->operands) used[operand.id] = true;
    kept.push_back(std::move(*instruction));
  }
  std::ranges::reverse(kept);
  block.instructions = std::move(kept);
}

}  // namespace

void remove_dead_code(Kernel& kernel) {
  std::vector<bool> used(kernel.types.size());
  sweep(kernel.body, used);
}

}  // namespace isorun::compiler::kernel
