#include "format/io/elements.h"

#include <algorithm>
#include <cstring>

namespace isorun::io {
namespace {

std::byte extend(std::byte low_bits, DType type) {
  const int width = bit_width(type);
  const int sign = is_signed(type) ? 1 << (width - 1) : 0;
  return static_cast<std::byte>(((std::to_integer<int>(low_bits) & ((1 << width) - 1)) ^ sign) - sign);
}

}  // namespace

Bytes unpack(const Bytes& packed, DType type, size_t count) {
  const size_t width = bit_width(type);
  const FreshBytes result(count);
  for (size_t i = 0; i < count; ++i) {
    const size_t first = i * width / 8;
    const size_t shift = i * width % 8;
    const std::byte high = shift + width > 8 ? packed.data()[first + 1] << (8 - shift) : std::byte{0};
    result.writable[i] = extend(packed.data()[first] >> shift | high, type);
  }
  return result.bytes;
}

Bytes pack(const Bytes& elements, DType type) {
  const size_t width = bit_width(type);
  const auto mask = static_cast<std::byte>((1 << width) - 1);
  std::vector<std::byte> packed((elements.size() * width + 7) / 8);
  for (size_t i = 0; i < elements.size(); ++i) {
    const size_t first = i * width / 8;
    const size_t shift = i * width % 8;
    const std::byte element = elements.data()[i] & mask;
    packed[first] |= element << shift;
    if (shift + width > 8) packed[first + 1] |= element >> (8 - shift);
  }
  return Bytes(std::move(packed));
}

Bytes canonical_elements(const Bytes& elements, DType type) {
  if (bit_width(type) >= 8) return elements;
  const FreshBytes result(elements.size());
  std::ranges::transform(elements.span(), result.writable.begin(), [&](std::byte element) {
    return type == DType::Bool ? std::byte{element != std::byte{0}} : extend(element, type);
  });
  return result.bytes;
}

Bytes swap_byte_order(const Bytes& elements, DType type) {
  const size_t width = byte_size(type);
  const FreshBytes result(elements.size());
  for (size_t start = 0; start < elements.size(); start += width) {
    std::ranges::reverse_copy(elements.span().subspan(start, width), &result.writable[start]);
  }
  return result.bytes;
}

Bytes from_column_major(const HostTensor& tensor) {
  const size_t width = byte_size(tensor.type);
  const FreshBytes result(tensor.bytes.size());
  for (size_t source = 0; source < tensor.bytes.size() / width; ++source) {
    size_t rest = source;
    size_t destination = 0;
    for (const int64_t size : tensor.shape) {
      destination = destination * size + rest % size;
      rest /= size;
    }
    std::memcpy(&result.writable[destination * width], tensor.bytes.data() + source * width, width);
  }
  return result.bytes;
}

}  // namespace isorun::io
