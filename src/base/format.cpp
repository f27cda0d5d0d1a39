#define FMT_HEADER_ONLY
#include "base/format.h"

#include <fmt/format.h>

namespace isorun {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::vector<std::string_view> split_at(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (size_t start = 0, end = 0; end != std::string_view::npos; start = end + 1) {
    end = text.find_first_of(separators, start);
    pieces.push_back(text.substr(start, end - start));
  }
  return pieces;
}

}  // namespace isorun
