#include "tools/cli/harness/report_files.h"

#include "base/error.h"
#include "base/output_file.h"
#include "tools/cli/common/console.h"
#include "tools/cli/harness/summary.h"
#include "tools/harness/cases/files.h"
#include "tools/harness/report/formats.h"

namespace isorun::tools::cli {
namespace {

/// As against a pipe or terminal, which may be opened and written only once.
bool is_file_name(const std::string& path) { return !path.empty() && path != "-" && !harness::is_stream(path); }

}  // namespace

std::vector<Argument> ReportFiles::declare(std::vector<Argument> others) {
  others.insert(others.end(), {report_option("--json", &json, "Write the results as JSON; - is standard output"),
                               report_option("--junit", &junit, "Write them as JUnit XML"),
                               report_option("--markdown", &markdown, "Write them as Markdown tables"),
                               report_option("--html", &html, "Write them as one page that needs no other file")});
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

void ReportFiles::write(std::string summary, const Formats& formats) const {
  const auto write_one = [&](const std::string& path, const std::function<std::string()>& text) {
    if (path == "-") {
      summary = text();
    } else if (!path.empty()) {
      write_file(path, text());
    }
  };
  write_one(json, formats.json);
  write_one(junit, formats.junit);
  write_one(markdown, formats.markdown);
  write_one(html, formats.html);
  print(summary);
}

int ReportFiles::finish(const harness::Results& results) const {
  write(summary_text(results), {.json = [&] { return to_json(results); },
                                .junit = [&] { return to_junit(results); },
                                .markdown = [&] { return to_markdown(results); },
                                .html = [&] { return to_html(results); }});
  return results.passed() ? 0 : 1;
}

}  // namespace isorun::tools::cli
