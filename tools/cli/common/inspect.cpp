#include <map>

#include "base/json.h"
#include "format/io/model_file.h"
#include "format/module/file.h"
#include "runtime/drivers/inventory.h"
#include "tools/cli/common/commands.h"
#include "tools/cli/common/console.h"
#include "tools/cli/common/module_report.h"

namespace isorun::tools::cli {
namespace {

std::string statistics_text(std::span<const runtime::KernelStatistics> kernels) {
  std::vector<std::vector<std::string>> rows;
  for (const auto& [kernel, figures] : kernels) {
    rows.push_back(
        {kernel, join(figures, ", ", [](const auto& figure) { return format("{} {}", figure.first, figure.second); })});
  }
  return table_text(rows, "ll");
}

std::string statistics_json(std::span<const runtime::KernelStatistics> kernels) {
  Json list = Json::array();
  for (const auto& [kernel, figures] : kernels)
    list.push_back({{"kernel", kernel}, {"statistics", std::map(figures.begin(), figures.end())}});
  return json_text({{"kernels", list}});
}

class InspectCommand final : public Command {
 public:
  explicit InspectCommand(Compiler compiler)
      : Command("inspect", "Show a model's inputs, outputs, operators and sizes"), compiler_(compiler) {}

  std::vector<Argument> arguments() override {
    return model_.declare({
        {"-t,--target", "TARGET", &target_, "For a model that is not compiled, the target to report on (default: vm)"},
        {"--statistics", "", &wants_statistics_, "List what the driver of the target's device says of each kernel"},
        report_option("--json", &json_path_, "Write the results as JSON; - is standard output"),
    });
  }

  int run() override {
    const Bytes file = map_file(io::model_file_of(model_.path));
    // Storing the module would produce its weights, which nothing here needs.
    model_.no_cache = true;
    note_passed_over(target_);
    const module::Module module = compiler_ == nullptr || module::is_module_file(file)
                                      ? read_compiled(model_, file)
                                      : compiler_(model_, file, runtime::resolve_targets(target_));
    if (wants_statistics_) {
      const auto kernels = runtime::kernel_statistics(runtime::choose_device(target_, &module), module);
      report(statistics_text(kernels), statistics_json(kernels), json_path_);
    } else {
      report(to_text(module), to_json(module), json_path_);
    }
    return 0;
  }

 private:
  Compiler compiler_;
  ModelArguments model_;
  /// The quickest to compile for.
  std::string target_ = "vm";
  std::string json_path_;
  bool wants_statistics_ = false;
};

}  // namespace

std::shared_ptr<Command> inspect_command(Compiler compiler) { return std::make_shared<InspectCommand>(compiler); }

}  // namespace isorun::tools::cli
