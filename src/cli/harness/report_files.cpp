#include "cli/harness/report_files.h"

#include "base/error.h"
#include "base/output_file.h"
#include "cli/common/console.h"
#include "cli/harness/summary.h"
#include "harness/cases/files.h"
#include "harness/report/formats.h"

namespace isorun::cli {
namespace {

/// As against a pipe or terminal, which may be opened and written only once.
bool is_file_name(const std::string& path) { return !path.empty() && path != "-" && !harness::is_stream(path); }

}  // namespace

std::vector<Argument> ReportFiles::declare(std::vector<Argument> others) {
  others.insert(others.end(), {{"--json", "FILE", &json, "Write the results as JSON; - is standard output"},
                               {"--junit", "FILE", &junit, "Write them as JUnit XML"},
                               {"--markdown", "FILE", &markdown, "Write a table for tracking failures"},
                               {"--html", "FILE", &html, "Write the matrix as one page"}});
  return others;
}

void ReportFiles::check_writable() const {
  int printed = 0;
  for (const std::string& path : {json, junit, markdown, html}) {
    if (path == "-" && ++printed > 1) user_error("only one format can go to standard output");
    if (!is_file_name(path)) continue;
    const OutputFile never_committed(path);
  }
}

void ReportFiles::checkpoint(const harness::Results& results) const {
  if (is_file_name(json)) write_file(json, to_json(results));
}

int ReportFiles::finish(const harness::Results& results) const {
  std::string printed = summary_text(results);
  using Format = std::string (*)(const harness::Results&);
  const auto write = [&](const std::string& path, Format text_of) {
    if (path == "-") {
      printed = text_of(results);
    } else if (!path.empty()) {
      write_file(path, text_of(results));
    }
  };
  write(json, harness::to_json);
  write(junit, harness::to_junit);
  write(markdown, harness::to_markdown);
  write(html, harness::to_html);
  print(printed);
  return results.passed() ? 0 : 1;
}

}  // namespace isorun::cli
