#include "emit/common/emitter.h"

#include <algorithm>

#include "base/format.h"

namespace isorun::emit {

module::KernelInfo describe(const kernel::Kernel& kernel, size_t number) {
  module::KernelInfo info{.name = format("k{}_{}", number, kernel.name),
                          .threads = kernel.threads,
                          .scalar_count = static_cast<int32_t>(kernel.arguments.size())};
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
  for (const kernel::Memory& memory : kernel.memories) {
    layout.offsets.push_back(layout.bytes);
    if (memory.space != kernel::Space::Shared) continue;
    layout.bytes += (memory.elements * byte_size(memory.element) + alignment - 1) / alignment * alignment;
  }
  return layout;
}

}  // namespace isorun::emit
