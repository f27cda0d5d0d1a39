#include "base/text.h"

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"

namespace isorun {

HostTensor make_text(std::vector<int64_t> shape, std::span<const std::string_view> strings) {
  if (tensor_bytes(DType::U8, shape) != strings.size()) {
    user_error("{} strings do not match the shape [{}]", strings.size(), join(shape, ","));
  }
  size_t width = 1;
  for (const std::string_view text : strings) {
    if (text.ends_with('\0')) user_error("a string may not end with a zero byte, but {} does", quoted_text(text));
    width = std::max(width, text.size());
  }
  const FreshBytes fresh(strings.size() * width);
  std::ranges::fill(fresh.writable, std::byte{0});
  for (size_t i = 0; i < strings.size(); ++i) {
    std::ranges::copy(std::as_bytes(std::span(strings[i])), &fresh.writable[i * width]);
  }
  shape.push_back(static_cast<int64_t>(width));
  return {DType::U8, std::move(shape), fresh.bytes, true};
}

HostTensor make_text(std::vector<int64_t> shape, std::span<const std::string> strings) {
  return make_text(std::move(shape), std::vector<std::string_view>(strings.begin(), strings.end()));
}

std::vector<int64_t> text_shape(const HostTensor& text) {
  ISORUN_ASSERT(text.type == DType::U8 && !text.shape.empty());
  return {text.shape.begin(), text.shape.end() - 1};
}

std::vector<std::string_view> strings_of(const HostTensor& text) {
  std::vector<std::string_view> strings(tensor_bytes(DType::U8, text_shape(text)).value());
  const size_t width = text.shape.back();
  for (size_t i = 0; i < strings.size(); ++i) {
    const std::string_view padded(reinterpret_cast<const char*>(text.bytes.data()) + i * width, width);
    strings[i] = padded.substr(0, padded.find_last_not_of('\0') + 1);
  }
  return strings;
}

std::vector<int64_t> visible_shape(const HostTensor& tensor) {
  return tensor.is_text ? text_shape(tensor) : tensor.shape;
}

std::string_view element_name(DType type, bool is_text) { return is_text ? "string" : to_string(type); }

std::string type_text(const HostTensor& tensor) {
  return format("{}[{}]", element_name(tensor.type, tensor.is_text), join(visible_shape(tensor), ","));
}

std::string quoted_text(std::string_view text) {
  std::string result = "\"";
  while (!text.empty()) {
    const auto lead = static_cast<uint8_t>(text[0]);
    if (lead == '"' || lead == '\\') result += '\\';
    if (const std::optional<uint32_t> point = lead < 0x20 || lead == 0x7f ? std::nullopt : take_utf8(text)) {
      append_utf8(*point, result);
    } else {
      result += format("\\x{:02x}", lead);
      text.remove_prefix(1);
    }
  }
  return result + '"';
}

}  // namespace isorun
