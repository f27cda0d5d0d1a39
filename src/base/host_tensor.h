#pragma once

#include <optional>

#include "base/bytes.h"
#include "base/dtype.h"

namespace isorun {

/// A dense row-major tensor in host memory.
struct HostTensor {
  DType type = DType::F32;
  std::vector<int64_t> shape;
  Bytes bytes;
  /// Whether it holds strings. See base/text.h.
  bool is_text = false;
};

/// The size of a tensor; nothing if a dimension is negative or the size does not fit in 63 bits.
std::optional<size_t> tensor_bytes(DType type, std::span<const int64_t> shape);

/// "f32[1,3,224,224]"
std::string type_text(DType type, std::span<const int64_t> shape);

/// New uninitialised bytes, aligned to 64. Whoever makes them fills `writable` before sharing `bytes`.
struct FreshBytes {
  explicit FreshBytes(size_t size);

  std::span<std::byte> writable;
  Bytes bytes;
};

}  // namespace isorun
