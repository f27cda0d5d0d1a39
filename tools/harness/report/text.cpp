#include "tools/harness/report/text.h"

#include <algorithm>

#include "base/format.h"
#include "base/units.h"
#include "base/utf8.h"

namespace isorun::tools::harness {
namespace {

/// Not a control, nor barred from XML.
bool is_printable(uint32_t point) {
  if (point < 0xa0) return (point >= ' ' && point < 0x7f) || point == '\n' || point == '\t';
  return point != 0xfffe && point != 0xffff;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    std::string_view rest = text;
    if (const std::optional<uint32_t> point = take_utf8(rest); point && is_printable(*point)) {
      append_utf8(*point, result);
      text = rest;
    } else {
      result += format("\\x{:02x}", static_cast<unsigned char>(text[0]));
      text.remove_prefix(1);
    }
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

}  // namespace isorun::tools::harness
