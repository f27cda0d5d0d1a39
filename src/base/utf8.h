#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace isorun {

inline constexpr uint32_t kLastCodePoint = 0x10ffff;

/// `point` is at most kLastCodePoint.
void append_utf8(uint32_t point, std::string& text);

/// Removes the first code point from `text`, which is not empty. If that is malformed, gives nothing and leaves it.
std::optional<uint32_t> take_utf8(std::string_view& text);

}  // namespace isorun
