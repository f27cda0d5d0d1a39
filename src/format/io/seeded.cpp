#include "format/io/seeded.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/scalar.h"
#include "base/text.h"

namespace isorun::io {
namespace {

/// Floats lie in [0, 1), where logarithms and roots are defined. Wide integers are 0 or 1, since they are usually
/// masks or indices.
Bits seeded_element(DType type, uint64_t random) {
  if (is_float(type)) return from_double(type, static_cast<double>(random >> 40) / (1 << 24));
  return from_int(type, static_cast<int64_t>(bit_width(type) == 8 ? random & 0xff : random & 1));
}

}  // namespace

SeededNumbers::SeededNumbers(std::string_view name) : state_(hash_text(name).low) {}

HostTensor seeded_tensor(std::string_view name, DType type, const std::vector<int64_t>& shape) {
  const std::optional<size_t> size = tensor_bytes(type, shape);
  if (!size) user_error("input \"{}\" cannot be {}", name, type_text(type, shape));
  const FreshBytes elements(*size);
  SeededNumbers numbers(name);
  for (size_t offset = 0; offset < *size; offset += byte_size(type)) {
    store_scalar(type, seeded_element(type, numbers.next()), &elements.writable[offset]);
  }
  return {type, shape, elements.bytes};
}

HostTensor seeded_text(std::string_view name, const std::vector<int64_t>& shape) {
  const HostTensor numbers = seeded_tensor(name, DType::U8, shape);
  std::vector<std::string> strings;
  for (const std::byte number : numbers.bytes.span()) strings.push_back(std::to_string(std::to_integer<int>(number)));
  return make_text(shape, strings);
}

}  // namespace isorun::io
