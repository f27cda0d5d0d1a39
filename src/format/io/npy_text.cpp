#include "format/io/npy_text.h"

#include "base/error.h"
#include "base/scalar.h"
#include "base/text.h"
#include "base/utf8.h"

namespace isorun::io {

HostTensor text_from_code_points(const HostTensor& points) {
  const std::vector<int64_t> shape(points.shape.begin(), points.shape.end() - 1);
  const size_t width = points.shape.back();
  std::vector<std::string> strings(tensor_bytes(DType::U8, shape).value());
  for (size_t i = 0; i < points.bytes.size() / sizeof(uint32_t); ++i) {
    const Bits point = load_scalar(DType::U32, points.bytes.data() + i * sizeof(uint32_t));
    if (point > kLastCodePoint) user_error("a string holds {}, which is no Unicode code point", point);
    append_utf8(static_cast<uint32_t>(point), strings[i / width]);
  }
  for (std::string& text : strings) text.resize(text.find_last_not_of('\0') + 1);
  return make_text(shape, strings);
}

std::optional<HostTensor> to_code_points(const HostTensor& text) {
  std::vector<uint32_t> points(text.bytes.size());
  for (size_t start = 0; std::string_view string : strings_of(text)) {
    for (size_t place = start; !string.empty(); ++place) {
      const std::optional<uint32_t> point = take_utf8(string);
      if (!point) return std::nullopt;
      points[place] = *point;
    }
    start += text.shape.back();
  }
  return HostTensor{DType::U32, text.shape, Bytes::copy_of(std::as_bytes(std::span(points)))};
}

}  // namespace isorun::io
