#pragma once

#include "format/bytecode/program.h"

namespace isorun::compiler::emit {

/// Storage that has no place in the frame yet. Unlike a value, it may be written many times.
using Variable = int32_t;
inline constexpr Variable kNoVariable = -1;

/// An instruction whose registers are byte offsets into variables.
struct Draft {
  bytecode::Instruction instruction;
  /// For `data`, `a`, `b` and `c`.
  std::array<Variable, 4> variables = {kNoVariable, kNoVariable, kNoVariable, kNoVariable};
};

/// Places variables of `sizes` bytes so that those which are never live together share registers, which keeps the
/// frame in the cache. Sets the instructions and the frame size of `program`, whose entry is set already.
///
/// Lifetimes are whole stretches of the code, so a variable that one side of a branch needs is safe while the other
/// side runs. `sim`, which runs the threads of a group in step, relies on this. Where threads wait for one another, and
/// so fall out of step, nothing is shared.
void assign_registers(std::span<const Draft> drafts, std::span<const uint32_t> sizes, bytecode::Program& program);

}  // namespace isorun::compiler::emit
