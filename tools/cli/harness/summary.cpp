#include "tools/cli/harness/summary.h"

#include <algorithm>

#include "base/format.h"
#include "base/units.h"
#include "tools/cli/common/console.h"
#include "tools/harness/report/text.h"

namespace isorun::tools::cli {
namespace {

using harness::Result;
using harness::Results;
using harness::Status;
using Rows = std::vector<std::vector<std::string>>;

constexpr size_t kSlowestShown = 5;
constexpr size_t kSkipsShown = 10;

std::string indented(std::string_view text) {
  std::string result = "    ";
  for (const char letter : text) result += letter == '\n' ? std::string("\n    ") : std::string(1, letter);
  return result + "\n";
}

std::string heading(const Result& result, const Results& all) {
  const std::string stage = result.stage == harness::Stage::None ? "" : format(" ({})", to_string(result.stage));
  return format("{}{}: {} on {}\n", to_string(result.status), stage, all.cases[result.test].name,
                all.label(result.column));
}

/// Skips that the expectations do not ask for are shown too, up to a point.
std::string details_text(const Results& all) {
  std::string text;
  size_t skips = 0;
  for (const Result* result : all.sorted()) {
    const bool is_shown_skip = result->status == Status::Skip && result->attempts > 0 && skips++ < kSkipsShown;
    if (is_bad(result->status) || is_shown_skip) text += heading(*result, all) + indented(harness::details(*result));
  }
  if (skips > kSkipsShown) text += format("and {} more skips\n", skips - kSkipsShown);
  return text.empty() ? text : text + "\n";
}

std::string slowest_text(const Results& all) {
  std::vector<const Result*> order = all.sorted();
  if (order.size() <= kSlowestShown) return "";
  std::ranges::sort(order, std::greater(), &Result::seconds);
  Rows rows;
  for (const Result* result : std::span(order).first(kSlowestShown))
    rows.push_back({"  " + seconds_text(result->seconds), all.cases[result->test].name, all.label(result->column)});
  return "slowest:\n" + table_text(rows, "rll") + "\n";
}

}  // namespace

std::string summary_text(const Results& results) {
  std::string text =
      details_text(results) + slowest_text(results) + table_text(harness::count_rows(results), "lrrrrrrl");
  for (const std::string& line : results.remarks()) text += line + "\n";
  for (const std::string& problem : results.problems()) text += format("problem: {}\n", problem);
  return harness::printable(text + harness::verdict(results) + "\n");
}

}  // namespace isorun::tools::cli
