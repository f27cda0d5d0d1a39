#include "base/utf8.h"

#include <algorithm>
#include <bit>

namespace isorun {

void append_utf8(uint32_t point, std::string& text) {
  constexpr uint32_t kLeads[] = {0, 0xc0, 0xe0, 0xf0};
  const int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeads[more] | point >> (6 * more));
  for (int i = more; i-- > 0;) text += static_cast<char>(0x80 | (point >> (6 * i) & 0x3f));
}

std::optional<uint32_t> take_utf8(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t ones = std::countl_one(lead);
  uint32_t point = lead & (0x7f >> ones);
  for (size_t i = 1; i < std::min(ones, text.size()); ++i) point = point << 6 | (text[i] & 0x3f);
  const bool is_surrogate = point >= 0xd800 && point <= 0xdfff;
  if (point > kLastCodePoint || is_surrogate) return std::nullopt;
  // Whatever else is malformed does not encode back to itself.
  std::string encoded;
  append_utf8(point, encoded);
  if (!text.starts_with(encoded)) return std::nullopt;
  text.remove_prefix(encoded.size());
  return point;
}

}  // namespace isorun
