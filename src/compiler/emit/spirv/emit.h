#pragma once

#include "compiler/emit/common/emitter.h"

namespace isorun::compiler::emit {

/// An Emitter: one SPIR-V module for each kernel, as format/target/spirv_abi.h describes.
module::Code emit_spirv(std::span<const kernel::Kernel> kernels, const Target& target, const Options& options);

}  // namespace isorun::compiler::emit
