#include "base/host_tensor.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/units.h"

namespace isorun {

std::optional<size_t> tensor_bytes(DType type, std::span<const int64_t> shape) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) return std::nullopt;
  if (std::ranges::find(shape, 0) != shape.end()) return 0;
  int64_t bytes = byte_size(type);
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) return std::nullopt;
  }
  return bytes;
}

std::string type_text(DType type, std::span<const int64_t> shape) {
  return format("{}[{}]", to_string(type), join(shape, ","));
}

FreshBytes::FreshBytes(size_t size) {
  void* start = nullptr;
  if (posix_memalign(&start, 64, std::max<size_t>(size, 1)) != 0) {
    device_error("out of host memory: cannot allocate {}", bytes_text(size));
  }
  writable = {static_cast<std::byte*>(start), size};
  bytes = Bytes(std::shared_ptr<void>(start, [](void* block) { std::free(block); }), writable);
}

}  // namespace isorun
