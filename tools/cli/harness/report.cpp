#include <optional>

#include "base/error.h"
#include "tools/cli/common/console.h"
#include "tools/cli/harness/commands.h"
#include "tools/cli/harness/document_text.h"
#include "tools/cli/harness/min_effect.h"
#include "tools/cli/harness/report_files.h"
#include "tools/harness/cases/files.h"
#include "tools/harness/comparison/wording.h"
#include "tools/harness/history/history.h"
#include "tools/harness/history/merge.h"

namespace isorun::tools::cli {
namespace {

namespace bench = harness::bench;

class ReportCommand final : public Command {
 public:
  ReportCommand() : Command("report", "Merge the results of shards and machines, and write them in other formats") {}

  std::vector<Argument> arguments() override {
    std::vector<Argument> all =
        files_.declare({{"RESULTS.json", "", &paths_, "Files from `check --json`, `bench --json` or `report --json`"}});
    all.push_back(
        {"--history", "FILE.db", &history_, "Add benchmark results to this history; --html then shows all of it"});
    all.push_back(min_effect_.declare());
    return all;
  }

  int run() override {
    if (paths_.empty() && history_.empty()) user_error("give the results to report on, or a --history");
    files_.check_writable();
    std::vector<harness::Results> checks;
    std::vector<bench::Results> benchmarks;
    for (const std::string& path : paths_) {
      const std::string text = harness::read_text(path);
      if (bench::is_bench_results(text)) {
        benchmarks.push_back(bench::parse_results(text, path));
        if (benchmarks.back().run.empty()) user_error("{}: its run has no name", path);
      } else {
        checks.push_back(harness::parse_results(text, path));
        if (!history_.empty()) user_error("{}: --history keeps results of `isorun bench`, not of `isorun check`", path);
      }
      if (!checks.empty() && !benchmarks.empty())
        user_error("{}: results of `isorun check` and of `isorun bench` need separate reports", path);
    }
    return checks.empty() ? report_benchmarks(benchmarks) : files_.finish(merge(checks));
  }

 private:
  /// Results are merged unless they are only wanted for the history or the dashboard, and are of several commits or
  /// machines.
  std::optional<bench::Merged> merged_if_wanted(const std::vector<bench::Results>& all) const {
    const bool is_needed =
        !files_.json.empty() || !files_.markdown.empty() || (history_.empty() && files_.html.empty());
    if (all.empty() && is_needed) user_error("--json and --markdown need results; --html shows a history");
    if (all.empty()) return std::nullopt;
    try {
      return merge(all);
    } catch (const UserError&) {
      if (is_needed) throw;
      return std::nullopt;
    }
  }

  int report_benchmarks(const std::vector<bench::Results>& all) const {
    if (!files_.junit.empty()) user_error("--junit is for results of `isorun check`");
    if (all.empty() && !harness::is_file(history_)) user_error("{}: there is no such history", history_);
    const std::optional<bench::Merged> merged = merged_if_wanted(all);
    bench::History history(history_);
    const size_t added = all.empty() ? 0 : history.add(all);
    const bench::Timeline timeline = merged && files_.html.empty() ? bench::Timeline() : history.timeline();
    if (!history_.empty() && !all.empty()) note(format("{}: added {}", history_, bench::counted(added, "measurement")));

    const harness::Document document =
        merged ? to_document(*merged)
               : harness::Document{format("isorun report: {} series over {}", timeline.series.size(),
                                          bench::counted(timeline.commits.size(), "commit"))};
    files_.write(document_text(document), {.json = [&] { return to_json(merged->results); },
                                           .markdown = [&] { return to_markdown(document); },
                                           .html = [&] { return to_html(timeline, min_effect_.fraction()); }});
    return !merged || passed(merged->results) ? 0 : 1;
  }

  std::vector<std::string> paths_;
  std::string history_;
  MinEffect min_effect_;
  ReportFiles files_;
};

}  // namespace

std::shared_ptr<Command> report_command() { return std::make_shared<ReportCommand>(); }

}  // namespace isorun::tools::cli
