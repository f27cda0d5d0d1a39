#pragma once

#include "format/bytecode/program.h"

/// The arithmetic of both interpreters. It gives the bits that isorun::apply gives.
namespace isorun::bytecode {

/// Reads only the registers and the lanes of `instruction`. `data` may be the same register as an operand, but may not
/// otherwise overlap one.
using LaneFunction = void (*)(std::byte* frame, const Instruction& instruction);

/// Of a Lanewise or Broadcast instruction; null if its operation is not defined on its types.
LaneFunction lane_function(const Instruction& instruction);

/// Sets `count` elements to `bits`.
void fill(std::byte* elements, DType type, size_t count, Bits bits);

/// Applies `op` to a 32-bit integer in one step that is ordered with all other accesses, and gives the old value.
Bits apply_atomically(ScalarOp op, DType type, std::byte* element, Bits value);

float half_to_float(uint16_t bits);

}  // namespace isorun::bytecode
