#pragma once

#include <string>

#include "kernel/ir.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace isorun::emit {

/// Adds `kernel` to `module` with the calling convention of CPU images, for any instruction set.
llvm::Function& write_cpu_kernel(llvm::Module& module, const kernel::Kernel& kernel, const std::string& name,
                                 bool has_fma);

}  // namespace isorun::emit
