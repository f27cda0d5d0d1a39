#pragma once

#include <vector>

#include "compiler/ir/kernel/ir.h"
#include "format/target/target.h"

namespace isorun::compiler::emit::spirv {

/// The SPIR-V module of one legalised kernel.
std::vector<uint32_t> write_shader(const kernel::Kernel& kernel, const Target& target);

}  // namespace isorun::compiler::emit::spirv
