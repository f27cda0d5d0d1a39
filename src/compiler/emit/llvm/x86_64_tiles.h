#pragma once

#include "compiler/emit/llvm/cpu_writer.h"

/// Kernel IR's tile registers as Intel's AMX.
namespace isorun::compiler::emit {

void x86_tile_operation(llvm::IRBuilder<>& ir, const kernel::Instruction& instruction, llvm::Value* address,
                        llvm::Value* pitch);

/// Makes a finished function set the registers up, and release them when it returns. A thread that holds them is slow
/// to switch.
void hold_tile_registers(llvm::Function& function);

}  // namespace isorun::compiler::emit
