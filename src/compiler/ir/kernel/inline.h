#pragma once

#include "compiler/ir/kernel/builder.h"

namespace isorun::compiler::kernel {

/// What stands in the caller for the things that a launch would give a kernel.
struct Call {
  Value group_id;
  Values arguments;
  /// For each of the kernel's memories, one of the caller's.
  std::vector<int> memories;
};

/// Appends the work of one group of `kernel`, which has the caller's threads. The caller sees to grid dependencies.
void inline_kernel(Builder& builder, const Kernel& kernel, const Call& call);

}  // namespace isorun::compiler::kernel
