#include <algorithm>

#include "base/format.h"
#include "tools/cli/common/console.h"
#include "tools/cli/harness/check_arguments.h"
#include "tools/cli/harness/commands.h"
#include "tools/cli/harness/report_files.h"
#include "tools/harness/expectations/update.h"
#include "tools/harness/report/text.h"

namespace isorun::tools::cli {
namespace {

using harness::Result;
using harness::Results;

constexpr double kSecondsBetweenCheckpoints = 2;
/// Checkpoints of a large run come less often, so as to take no more than this share of its time.
constexpr double kCheckpointShare = 0.01;

/// Shows how a run is going, and keeps its results on disk in case it is killed.
class Watcher {
 public:
  explicit Watcher(const ReportFiles& files) : files_(files) {}

  void update(const Results& results, std::string_view phase, size_t done, size_t total) {
    for (; counted_ < results.results.size(); ++counted_) {
      const Result& result = results.results[counted_];
      if (!is_bad(result.status)) continue;
      ++unexpected_;
      latest_ = harness::printable(results.cases[result.test].name);
    }
    progress_.update(
        unexpected_ == 0 ? std::string(phase) : format("{} unexpected, last {}; {}", unexpected_, latest_, phase), done,
        total);
    const double now = stopwatch_.seconds();
    if (now < next_checkpoint_) return;
    files_.checkpoint(results);
    next_checkpoint_ = now + std::max(kSecondsBetweenCheckpoints, (stopwatch_.seconds() - now) / kCheckpointShare);
  }

 private:
  const ReportFiles& files_;
  Progress progress_;
  Stopwatch stopwatch_;
  double next_checkpoint_ = 0;
  size_t counted_ = 0;
  size_t unexpected_ = 0;
  std::string latest_;
};

harness::Universe universe_of(const harness::Catalog& catalog) {
  harness::Universe universe = {.whole_suites = catalog.whole_suites};
  for (const harness::Case& test : catalog.cases) universe.names.push_back(test.name);
  return universe;
}

/// A pattern that matches nothing fails the run if its suite was searched.
void report_idle_patterns(const harness::Expectations& file, const harness::Universe& universe, Results& results) {
  std::set<std::string> other_suites;
  for (const harness::Expectation& entry : file.entries) {
    for (const harness::CasePattern& pattern : entry.cases) {
      if (!universe.matching(pattern.text).empty()) continue;
      if (universe.covers(pattern.text)) {
        results.parts[0].problems.push_back(
            format("{}:{}: \"{}\" matches no case", file.path, pattern.range.begin.line, pattern.text));
      } else if (!universe.whole_suites.empty()) {
        other_suites.insert(pattern.text.substr(0, pattern.text.find('/')));
      }
    }
  }
  if (!other_suites.empty())
    note(format("{} also has entries for suites that are not in this run: {}", file.path, join(other_suites, ", ")));
}

class CheckCommand final : public Command {
 public:
  CheckCommand() : Command("check", "Run test cases on devices and engines, and compare the outputs") {}

  std::vector<Argument> arguments() override { return files_.declare(arguments_.declare()); }

  int run() override {
    files_.check_writable();
    const harness::Catalog catalog = harness::find_cases(arguments_.paths);
    const harness::Universe universe = universe_of(catalog);
    const harness::Interruption interruption;
    harness::Plan plan = arguments_.plan(catalog, interruption);
    Results results = run_watched(plan, interruption);
    if (arguments_.update && !interruption.requested()) update_expectations(plan, universe, results);
    report_idle_patterns(plan.expectations, universe, results);
    return files_.finish(results);
  }

 private:
  Results run_watched(const harness::Plan& plan, const harness::Interruption& interruption) const {
    Watcher watcher(files_);
    return run_plan(plan, interruption, std::bind_front(&Watcher::update, &watcher));
  }

  static void update_expectations(harness::Plan& plan, const harness::Universe& universe, Results& results) {
    harness::Expectations& file = plan.expectations;
    const std::string before = file.text;
    file = updated(file, results, plan.cases, universe);
    save(file);
    note(format("{} {}", file.path, file.text == before ? "was already up to date" : "is updated"));
    for (Result& result : results.results)
      apply(file.find(results.cases[result.test].name, results.columns[result.column]), result);
  }

  CheckArguments arguments_;
  ReportFiles files_;
};

}  // namespace

std::shared_ptr<Command> check_command() { return std::make_shared<CheckCommand>(); }

}  // namespace isorun::tools::cli
