#include "io/seeded.h"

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

/// Steele, Lea and Flood's SplitMix64.
uint64_t next_random(uint64_t& state) {
  uint64_t z = state += 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

}  // namespace

HostTensor seeded_tensor(std::string_view name, DType type, const std::vector<int64_t>& shape) {
  const std::optional<size_t> size = tensor_bytes(type, shape);
  if (!size) user_error("input \"{}\" cannot be {}", name, type_text(type, shape));
  const FreshBytes elements(*size);
  uint64_t state = hash_text(name).low;
  for (size_t offset = 0; offset < *size; offset += byte_size(type)) {
    store_scalar(type, seeded_element(type, next_random(state)), &elements.writable[offset]);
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
