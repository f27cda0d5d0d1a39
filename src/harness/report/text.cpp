#include "harness/report/text.h"

#include <algorithm>
#include <bit>

#include "base/format.h"
#include "base/units.h"

namespace isorun::harness {
namespace {

/// The length of the character that `text` starts with; 0 if it is malformed, a control, or barred from XML.
size_t printable_length(std::string_view text) {
  constexpr std::array<uint32_t, 5> kLeast = {0, 0, 0xa0, 0x800, 0x10000};
  const auto first = static_cast<unsigned char>(text[0]);
  const size_t length = std::countl_one(first);
  if (length == 0) return (first >= ' ' && first != 0x7f) || first == '\n' || first == '\t' ? 1 : 0;
  if (length == 1 || length >= kLeast.size() || length > text.size()) return 0;
  uint32_t code = first & (0x7f >> length);
  for (const unsigned char byte : text.substr(1, length - 1)) {
    if (std::countl_one(byte) != 1) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < kLeast[length] || code > 0x10ffff || is_surrogate || code == 0xfffe || code == 0xffff ? 0 : length;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    result +=
        length == 0 ? format("\\x{:02x}", static_cast<unsigned char>(text[0])) : std::string(text.substr(0, length));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string details(const Result& result) {
  std::string text = result.message + (result.message.empty() || result.surprise.empty() ? "" : "\n") + result.surprise;
  const auto add = [&](std::string_view label, const std::string& line) {
    if (!line.empty()) text += format("\n{}: {}", label, line);
  };
  if (result.status == Status::Flaky) text += format("\nattempt {} did not fail in this way", result.attempts);
  if (result.stage == Stage::Numeric) add("reference", result.reference);
  if (result.tracking.reason != result.message) add("known reason", result.tracking.reason);
  add("localized", result.localization);
  add("repeat", result.repeat);
  return text;
}

std::vector<std::vector<std::string>> count_rows(const Results& results) {
  std::vector<std::vector<std::string>> rows = {{"device"}};
  rows[0].insert(rows[0].end(), kStatusNames.begin(), kStatusNames.end());
  rows[0].emplace_back("on");
  for (size_t column = 0; column < results.columns.size(); ++column) {
    std::vector<std::string>& row = rows.emplace_back(1, results.label(column));
    for (const int count : results.counts(column)) row.push_back(std::to_string(count));
    row.push_back(device_text(results.columns[column].identity));
  }
  return rows;
}

std::string verdict(const Results& results) {
  double seconds = 0;
  for (const Part& part : results.parts) seconds += part.seconds;
  const auto bad = std::ranges::count_if(results.results, is_bad, &Result::status);
  return format("{}: {} of {} results as expected, in {}", results.passed() ? "passed" : "FAILED",
                std::ssize(results.results) - bad, results.results.size(), seconds_text(seconds));
}

}  // namespace isorun::harness
