#pragma once

#include <memory>

#include "runtime/drivers/cpu/elf_symbols.h"

namespace isorun::runtime {

/// An executable copy of a CPU image: an ELF object that is already relocated to its own file offsets. Its pages are
/// never writable and executable at once.
///
/// With ISORUN_PERF_MAP=1 in the environment, the functions are listed in /tmp/perf-PID.map, where perf looks for them.
class MappedImage {
 public:
  explicit MappedImage(std::span<const std::byte> image);

  /// Throws a DeviceError if there is no such function.
  void* function(std::string_view name) const;

 private:
  void write_perf_map() const;

  std::vector<ElfFunction> functions_;
  std::shared_ptr<std::byte> pages_;
};

}  // namespace isorun::runtime
