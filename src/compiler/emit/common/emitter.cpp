#include "compiler/emit/common/emitter.h"

#include <algorithm>

#include "base/format.h"

namespace isorun::compiler::emit {

module::KernelInfo describe(const kernel::Kernel& kernel, size_t number) {
  module::KernelInfo info{.name = format("k{}_{}", number, kernel.name),
                          .threads = kernel.threads,
                          .scalar_count = static_cast<int32_t>(kernel.arguments.size()),
                          .tensor_maps = kernel.tensor_maps};
  for (const kernel::Memory& memory : kernel.memories) {
    if (memory.space == kernel::Space::Global) info.writes.push_back(memory.written);
  }
  info.starts_early = std::ranges::any_of(kernel.body.instructions, [](const kernel::Instruction& instruction) {
    return instruction.op == kernel::Op::GridWait;
  });
  return info;
}

SharedLayout lay_out_shared(const kernel::Kernel& kernel, int64_t alignment) {
  SharedLayout layout;
  int64_t start = 0;
  for (const kernel::Memory& memory : kernel.memories) {
    if (memory.space == kernel::Space::Shared) {
      if (!memory.overlays) start = layout.bytes;
      const int64_t bytes = (memory.elements * byte_size(memory.element) + alignment - 1) / alignment * alignment;
      layout.bytes = std::max(layout.bytes, start + bytes);
    }
    layout.offsets.push_back(start);
  }
  return layout;
}

}  // namespace isorun::compiler::emit
