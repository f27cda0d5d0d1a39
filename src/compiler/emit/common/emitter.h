#pragma once

#include <functional>
#include <span>

#include "compiler/ir/kernel/ir.h"
#include "format/module/module.h"

namespace isorun::compiler::emit {

struct Options {
  /// How many threads may compile at once.
  int threads = 1;
  /// If set, receives the emitter's intermediate and final forms, each under a file name. Any thread may call it.
  std::function<void(const std::string& name, std::string_view contents)> dump;
  /// If set, is told each time some more kernels are finished. Any thread may call it.
  std::function<void(size_t kernels)> advance;
};

/// Turns legalised kernels into code for `target`. Code::kernels is in the order of `kernels`, and the bytes do not
/// depend on Options. Each folder under emit/ has one, `emit_NAME`, in its emit.h.
using Emitter = module::Code (*)(std::span<const kernel::Kernel> kernels, const Target& target, const Options& options);

/// The KernelInfo of kernel number `number`, but for its image and shared bytes.
module::KernelInfo describe(const kernel::Kernel& kernel, size_t number);

/// Where each Shared memory of a kernel lies in one block.
struct SharedLayout {
  /// By place in Kernel::memories.
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

SharedLayout lay_out_shared(const kernel::Kernel& kernel, int64_t alignment);

}  // namespace isorun::compiler::emit
