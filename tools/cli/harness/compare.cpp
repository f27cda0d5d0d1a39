#include "tools/cli/harness/commands.h"
#include "tools/cli/harness/document_text.h"
#include "tools/cli/harness/min_effect.h"
#include "tools/cli/harness/report_files.h"
#include "tools/harness/comparison/comparison.h"

namespace isorun::tools::cli {
namespace {

namespace bench = harness::bench;

class CompareCommand final : public Command {
 public:
  CompareCommand() : Command("compare", "Say which benchmarks changed between two results of `bench`") {}

  std::vector<Argument> arguments() override {
    return {{"BASE.json", "", &base_, "The results before a change", true},
            {"NEW.json", "", &changed_, "The results after it", true},
            min_effect_.declare(),
            report_option("--json", &files_.json, "Write the comparison as JSON; - is standard output"),
            report_option("--markdown", &files_.markdown, "Write it as a comment for a pull request")};
  }

  int run() override {
    files_.check_writable();
    const bench::Results base = bench::read_results(base_);
    const bench::Comparison comparison =
        compare(base, bench::read_results(changed_), {.min_effect = min_effect_.fraction()});
    const harness::Document document = to_document(comparison);
    files_.write(document_text(document),
                 {.json = [&] { return to_json(comparison); }, .markdown = [&] { return to_markdown(document); }});
    return comparison.passed() ? 0 : 1;
  }

 private:
  std::string base_;
  std::string changed_;
  MinEffect min_effect_;
  ReportFiles files_;
};

}  // namespace

std::shared_ptr<Command> compare_command() { return std::make_shared<CompareCommand>(); }

}  // namespace isorun::tools::cli
