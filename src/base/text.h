#pragma once

#include <string_view>

#include "base/host_tensor.h"

/// Tensors of strings. One is held as a U8 tensor with one more, last, dimension: each string's bytes, then zeros. So a
/// string cannot end with a zero byte.
namespace isorun {

/// The last dimension is as long as the longest string, and at least 1, so equal strings make equal tensors.
/// Throws a UserError if the strings do not number as `shape` says, or one ends with a zero byte.
HostTensor make_text(std::vector<int64_t> shape, std::span<const std::string_view> strings);
HostTensor make_text(std::vector<int64_t> shape, std::span<const std::string> strings);

/// The shape in strings.
std::vector<int64_t> text_shape(const HostTensor& text);
/// In row-major order. They are views of the tensor's bytes.
std::vector<std::string_view> strings_of(const HostTensor& text);

/// The shape and element type as a user sees them: "string" and the shape in strings, for text.
std::vector<int64_t> visible_shape(const HostTensor& tensor);
std::string_view element_name(DType type, bool is_text);
/// "f32[2,3]", "string[2]"
std::string type_text(const HostTensor& tensor);

/// In double quotes, with quotes, backslashes and control characters escaped.
std::string quoted_text(std::string_view text);

}  // namespace isorun
