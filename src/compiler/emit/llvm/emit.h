#pragma once

#include "compiler/emit/common/emitter.h"

namespace isorun::compiler::emit {

/// Native code for `cpu` targets, PTX for `cuda` and code objects for `hip`. Kernels are spread over several images,
/// which are compiled side by side, here and by the CUDA driver.
///
/// A CPU image is an ELF object that imports nothing and is already relocated: it runs wherever the whole file is
/// mapped at a page boundary. A kernel is
/// `void(const uint64_t* buffers, const uint64_t* scalars, int64_t group, void* shared)`.
///
/// A PTX image ends with a zero byte. A kernel's parameters are its buffers and then its scalars, 64 bits each, and its
/// Shared memory is dynamic. A code object's kernels have the same parameters, and declare their Shared memory.
module::Code emit_llvm(std::span<const kernel::Kernel> kernels, const Target& target, const Options& options);

}  // namespace isorun::compiler::emit
