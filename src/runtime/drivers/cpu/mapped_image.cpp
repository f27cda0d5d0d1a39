#include "runtime/drivers/cpu/mapped_image.h"

#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "base/os/memory.h"
#include "base/os/program.h"

namespace isorun::runtime {

MappedImage::MappedImage(std::span<const std::byte> image)
    : functions_(read_functions(image)), pages_(os::map_code(image)) {
  const char* setting = std::getenv("ISORUN_PERF_MAP");
  if (setting != nullptr && std::string_view(setting) == "1") write_perf_map();
}

void* MappedImage::function(std::string_view name) const {
  for (const ElfFunction& symbol : functions_) {
    if (symbol.name == name) return pages_.get() + symbol.offset;
  }
  device_error("the module's native code has no kernel {}; compile the model again", name);
}

void MappedImage::write_perf_map() const {
  std::FILE* file = std::fopen(format("/tmp/perf-{}.map", os::process_id()).c_str(), "ae");
  if (file == nullptr) return;
  for (const ElfFunction& symbol : functions_) {
    const auto start = reinterpret_cast<uintptr_t>(pages_.get() + symbol.offset);
    std::fputs(format("{:x} {:x} {}\n", start, symbol.size, symbol.name).c_str(), file);
  }
  std::fclose(file);
}

}  // namespace isorun::runtime
