#pragma once

#include <optional>

#include "ort.h"

namespace isorun::ort {

/// Nothing for a type that the two lay out differently, such as those that ONNX Runtime packs into half a byte.
std::optional<isorun_type> element_type(ONNXTensorElementDataType type);

bool is_host(const OrtMemoryDevice* place);

/// What a tensor of ONNX Runtime's holds, and where.
struct Elements {
  explicit Elements(const OrtValue* value);

  /// The same memory as a list of bytes.
  Elements as_bytes() const;
  bool overlaps(const Elements& other) const {
    return size != 0 && other.size != 0 && address < other.address + other.size && other.address < address + size;
  }

  const OrtValue* value;
  const OrtMemoryDevice* place;
  ONNXTensorElementDataType type{};
  std::vector<int64_t> shape;
  uintptr_t address = 0;
  /// In bytes; 0 for strings.
  size_t size = 0;
};

/// For elements in host memory. Numbers are shared, and strings are copied.
Tensor wrap_host(const Elements& elements);

std::vector<std::string> strings_of(const OrtValue* value);

}  // namespace isorun::ort
