#pragma once

#include <vector>

#include "compiler/ir/kernel/ir.h"

namespace isorun::compiler::emit::spirv {

/// How a kernel uses one of its memories, which decides how the memory is declared.
struct MemoryUse {
  /// The most elements in one aligned, consecutive access.
  int widest = 1;
  bool atomic = false;
  /// Whether it is a written Global memory with accesses on both sides of a barrier or an atomic, through which threads
  /// may therefore talk.
  bool coherent = false;
};

/// By place in Kernel::memories.
std::vector<MemoryUse> find_memory_use(const kernel::Kernel& kernel);

}  // namespace isorun::compiler::emit::spirv
