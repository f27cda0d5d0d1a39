#include "cli/harness/commands.h"
#include "cli/harness/report_files.h"

namespace isorun::cli {
namespace {

class ReportCommand final : public Command {
 public:
  ReportCommand() : Command("report", "Merge the results of shards and machines, and write them in other formats") {}

  std::vector<Argument> arguments() override {
    return files_.declare({{"RESULTS.json", "", &paths_, "Files from `check --json` or `report --json`", true}});
  }

  int run() override {
    files_.check_writable();
    std::vector<harness::Results> all;
    all.reserve(paths_.size());
    for (const std::string& path : paths_) all.push_back(harness::read_results(path));
    return files_.finish(merge(all));
  }

 private:
  std::vector<std::string> paths_;
  ReportFiles files_;
};

}  // namespace

std::shared_ptr<Command> report_command() { return std::make_shared<ReportCommand>(); }

}  // namespace isorun::cli
