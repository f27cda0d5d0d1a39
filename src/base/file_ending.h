#pragma once

#include <string>
#include <string_view>

namespace isorun {

/// Changes only ASCII's letters.
inline std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return result;
}

/// Whether `path` ends with `ending`, which is in lower case, in any letter case.
inline bool has_ending(std::string_view path, std::string_view ending) { return lower_case(path).ends_with(ending); }

}  // namespace isorun
