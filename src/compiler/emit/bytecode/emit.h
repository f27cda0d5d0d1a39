#pragma once

#include "compiler/emit/common/emitter.h"

namespace isorun::compiler::emit {

/// The Emitter for `vm` and `sim`. Each kernel is one image.
module::Code emit_bytecode(std::span<const kernel::Kernel> kernels, const Target& target, const Options& options);

}  // namespace isorun::compiler::emit
