#include "runtime/session/slabs.h"

#include "format/target/spirv_abi.h"

namespace isorun::runtime {

void allocate_in_slabs(Device& device, std::span<Buffer* const> buffers) {
  // CUDA and HIP round each block up, so theirs are few. A Vulkan kernel may reach no further into one than a window.
  const DeviceKind kind = device.info().target.kind;
  const size_t slab_bytes = kind == DeviceKind::Cuda || kind == DeviceKind::Hip ? 1 << 30 : spirv_abi::kWindowBytes;
  // Suits every interface's rule for the offset of a binding.
  constexpr size_t kAlignment = 256;
  while (!buffers.empty()) {
    size_t count = 0;
    size_t bytes = 0;
    for (; count < buffers.size() && (count == 0 || bytes + buffers[count]->size <= slab_bytes); ++count) {
      buffers[count]->offset = bytes;
      bytes += (buffers[count]->size + kAlignment - 1) / kAlignment * kAlignment;
    }
    const std::shared_ptr<Memory> slab = device.allocate(bytes);
    for (Buffer* buffer : buffers.first(count)) buffer->memory = lease(slab);
    buffers = buffers.subspan(count);
  }
}

}  // namespace isorun::runtime
