#include <algorithm>

#include "base/format.h"
#include "cli/common/console.h"
#include "cli/harness/check_arguments.h"
#include "cli/harness/commands.h"
#include "cli/harness/summary.h"

namespace isorun::cli {
namespace {

using harness::Results;

class CheckCommand final : public Command {
 public:
  CheckCommand() : Command("check", "Run test cases on devices and engines, and compare the outputs") {}

  std::vector<Argument> arguments() override {
    std::vector<Argument> all = arguments_.declare();
    all.push_back({"--json", "FILE", &json_path_, "Write the results as JSON; - is standard output"});
    return all;
  }

  int run() override {
    const harness::Catalog catalog = harness::find_cases(arguments_.paths);
    const harness::Interruption interruption;
    const harness::Plan plan = arguments_.plan(catalog, interruption);
    Progress progress;
    const Results results =
        run_plan(plan, interruption, [&](const Results&, std::string_view phase, size_t done, size_t total) {
          progress.update(phase, done, total);
        });
    progress.clear();
    report(summary_text(results), to_json(results), json_path_);
    return results.passed() ? 0 : 1;
  }

 private:
  CheckArguments arguments_;
  std::string json_path_;
};

}  // namespace

std::shared_ptr<Command> check_command() { return std::make_shared<CheckCommand>(); }

}  // namespace isorun::cli
