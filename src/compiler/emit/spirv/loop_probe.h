#pragma once

#include "compiler/ir/kernel/ir.h"

namespace isorun::compiler::emit::spirv {

/// `kernel` with the alarm buffer and arguments of format/target/spirv_abi.h, and the probe if it may overrun `budget`.
kernel::Kernel with_loop_probe(kernel::Kernel kernel, int64_t budget);

}  // namespace isorun::compiler::emit::spirv
