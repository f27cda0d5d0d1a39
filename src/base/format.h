#pragma once

// fmt's checks call into its compiled library, which is not linked: format.cpp holds the only copy of its code.
#define FMT_ASSERT(condition, message) static_cast<void>(0)
#include <fmt/core.h>

#include <string>
#include <vector>

namespace isorun {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

struct Format {
  template <typename... Args>
  std::string operator()(fmt::format_string<Args...> pattern, Args&&... arguments) const {
    return format_arguments(pattern, fmt::make_format_args(arguments...));
  }
};

/// fmt::format, without the weight of its implementation in every file. It is an object, since a call of a function
/// with a std::string would also find std::format, wherever the library has that.
inline constexpr Format format;

/// The texts that `text` gives for `items`, with `separator` between them.
template <typename Range, typename Text>
std::string join(const Range& items, std::string_view separator, const Text& text) {
  std::string result;
  bool first = true;
  for (const auto& item : items) {
    if (!first) result += separator;
    result += text(item);
    first = false;
  }
  return result;
}

template <typename Range>
std::string join(const Range& items, std::string_view separator) {
  return join(items, separator, [](const auto& item) { return isorun::format("{}", item); });
}

/// The pieces of `text` between any of the characters in `separators`, empty ones included. There is at least one.
std::vector<std::string_view> split_at(std::string_view text, std::string_view separators);

}  // namespace isorun
