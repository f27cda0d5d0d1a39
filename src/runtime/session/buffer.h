#pragma once

#include "runtime/device/device.h"

namespace isorun::runtime {

/// Whether host memory starts where kernels expect a buffer to, as it must to be used in place.
inline bool is_aligned_for_kernels(const std::byte* start, uintptr_t alignment = 64) {
  return reinterpret_cast<uintptr_t>(start) % alignment == 0;
}

/// A reference to `block` with a count of its own, which says how many buffers use the block and not who else keeps it
/// alive. Memory::shared_from_this() leads back to `block`.
inline std::shared_ptr<Memory> lease(std::shared_ptr<Memory> block) {
  Memory* const memory = block.get();
  return {std::make_shared<std::shared_ptr<Memory>>(std::move(block)), memory};
}

/// A reference that keeps nothing alive, and so is copied without touching a count.
inline std::shared_ptr<Memory> uncounted(const std::shared_ptr<Memory>& block) {
  return {std::shared_ptr<void>(), block.get()};
}

/// A counted reference to a range of device memory. An empty one may have no memory.
struct Buffer {
  enum class Owner : uint8_t {
    Run,      ///< A run made it, and `memory` is a lease.
    Lent,     ///< The caller's, for this run to write and not to keep. `memory` is a lease.
    Session,  ///< A weight: never written.
    Caller,   ///< An input that was not donated: never written, and not kept past the run.
  };

  std::shared_ptr<Memory> memory;
  size_t offset = 0;
  size_t size = 0;
  Owner owner = Owner::Run;

  Range range() const { return {memory.get(), offset, size}; }
  /// Null unless the host can use it in place.
  std::byte* host() const { return memory && memory->host() != nullptr ? memory->host() + offset : nullptr; }

  /// Whether it may be written, and no other buffer would see that.
  bool is_writable() const {
    // Taking a reference orders this thread after those that have dropped theirs.
    return (owner == Owner::Run || owner == Owner::Lent) && std::shared_ptr(memory).use_count() <= 2;
  }
};

}  // namespace isorun::runtime
