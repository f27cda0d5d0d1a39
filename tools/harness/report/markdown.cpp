#include <algorithm>

#include "base/format.h"
#include "tools/harness/report/formats.h"
#include "tools/harness/report/markup.h"
#include "tools/harness/report/text.h"

namespace isorun::tools::harness {
namespace {

std::string link_or_plain(const std::string& text) {
  const bool is_link = (text.starts_with("https://") || text.starts_with("http://")) && text == printable(text) &&
                       text.find_first_of(" \t\n<>|\\") == std::string::npos;
  return is_link ? "<" + text + ">" : markdown_text(text);
}

/// One row for each way in which a case fails, on however many columns. The surprises come first.
std::vector<Row> tracking_rows(const Results& all) {
  std::map<std::tuple<bool, std::string, Status, Stage, Tracking>, std::vector<const Result*>> groups;
  for (const Result* result : all.sorted()) {
    if (result->status == Status::Pass) continue;
    groups[{!is_bad(result->status), all.cases[result->test].name, result->status, result->stage, result->tracking}]
        .push_back(result);
  }
  std::vector<Row> rows = {{"case", "stage", "observed on", "reason", "status", "owner", "fix"}};
  for (const auto& group : groups) {
    const Result& first = *group.second[0];
    const Tracking& tracking = first.tracking;
    const std::string outcome(to_string(first.status));
    const bool is_explained = first.status == Status::ExpectedFailure || first.message.empty();
    const std::string status = is_bad(first.status)
                                   ? "**" + outcome + "**"
                                   : markdown_text(tracking.status.empty() ? outcome : tracking.status);
    rows.push_back(
        {markdown_text(all.cases[first.test].name), std::string(to_string(first.stage)),
         join(group.second, ", ", [&](const Result* result) { return markdown_text(all.label(result->column)); }),
         markdown_text(is_explained ? tracking.reason : first.message), status, markdown_text(tracking.owner),
         link_or_plain(tracking.fix)});
  }
  return rows;
}

}  // namespace

std::string to_markdown(const Results& results) {
  std::string text = format("## isorun check {}\n\n", verdict(results));
  for (const std::string& problem : results.problems()) text += format("**Problem:** {}\n\n", markdown_text(problem));
  std::vector<Row> counts = count_rows(results);
  for (Row& row : counts) std::ranges::transform(row, row.begin(), markdown_text);
  text += markdown_table(counts);
  for (const std::string& remark : results.remarks()) text += markdown_text(remark) + ".\n\n";
  const std::vector<Row> rows = tracking_rows(results);
  if (rows.size() > 1) text += markdown_table(rows);
  text.pop_back();
  return text;
}

}  // namespace isorun::tools::harness
