#pragma once

#include "runtime/device/device.h"

namespace isorun::runtime {

/// A counted reference to a range of device memory. An empty one may have no memory.
struct Buffer {
  enum class Owner : uint8_t {
    Run,      ///< It came from the MemoryPool during the present run.
    Session,  ///< A weight or a variable: never written.
    Caller,   ///< An input: never written, and not kept past the run.
  };

  std::shared_ptr<Memory> memory;
  size_t offset = 0;
  size_t size = 0;
  Owner owner = Owner::Run;

  Range range() const { return {memory.get(), offset, size}; }
};

}  // namespace isorun::runtime
