#include "base/format.h"
#include "tools/harness/report/formats.h"
#include "tools/harness/report/text.h"

namespace isorun::tools::harness {
namespace {

std::string xml(std::string_view text) {
  std::string result;
  for (const char letter : printable(text)) {
    const bool is_special = std::string_view("<>&\"\n\t").find(letter) != std::string_view::npos;
    result += is_special ? format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return result;
}

std::string test_case(std::string_view suite, std::string_view name, double seconds, std::string_view body) {
  return format("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">{}</testcase>\n", xml(suite), xml(name),
                seconds, body);
}

std::string outcome(const Result& result) {
  if (result.status == Status::Pass) return "";
  if (!is_bad(result.status)) {
    const std::string& reason = result.status == Status::Skip ? result.message : result.tracking.reason;
    return format("<skipped message=\"{}: {}\"/>", to_string(result.status), xml(reason));
  }
  const std::string text = details(result);
  return format("<failure type=\"{}\" message=\"{}\">{}</failure>",
                result.status == Status::Fail ? to_string(result.stage) : to_string(result.status),
                xml(text.substr(0, text.find('\n'))), xml(text));
}

std::string test_suite(std::string_view name, size_t tests, size_t failures, size_t skipped, std::string_view body) {
  return format(
      "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\">\n{}  </testsuite>\n",
      xml(name), tests, failures, skipped, body);
}

std::string column_suite(const Results& all, size_t column) {
  const std::string label = all.label(column);
  std::string body;
  size_t tests = 0;
  size_t failures = 0;
  size_t passes = 0;
  for (const Result* result : all.sorted()) {
    if (result->column != column) continue;
    ++tests;
    failures += is_bad(result->status) ? 1 : 0;
    passes += result->status == Status::Pass ? 1 : 0;
    body += test_case(label, all.cases[result->test].name, result->seconds, outcome(*result));
  }
  return test_suite(label, tests, failures, tests - failures - passes, body);
}

}  // namespace

std::string to_junit(const Results& results) {
  std::string text = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"isorun check\">\n";
  for (size_t column = 0; column < results.columns.size(); ++column) text += column_suite(results, column);
  const std::vector<std::string> problems = results.problems();
  const std::string body = join(problems, "", [](const std::string& problem) {
    return test_case("the run", problem, 0, format("<failure type=\"problem\" message=\"{}\"/>", xml(problem)));
  });
  if (!problems.empty()) text += test_suite("the run", problems.size(), problems.size(), 0, body);
  return text + "</testsuites>\n";
}

}  // namespace isorun::tools::harness
