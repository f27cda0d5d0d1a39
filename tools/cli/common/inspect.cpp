#include "format/io/model_file.h"
#include "format/module/file.h"
#include "runtime/drivers/inventory.h"
#include "tools/cli/common/commands.h"
#include "tools/cli/common/console.h"
#include "tools/cli/common/module_report.h"

namespace isorun::tools::cli {
namespace {

class InspectCommand final : public Command {
 public:
  explicit InspectCommand(Compiler compiler)
      : Command("inspect", "Show a model's inputs, outputs, operators and sizes"), compiler_(compiler) {}

  std::vector<Argument> arguments() override {
    return model_.declare({
        {"-t,--target", "TARGET", &target_, "For a model that is not compiled, the target to report on (default: vm)"},
        report_option("--json", &json_path_, "Write the results as JSON; - is standard output"),
    });
  }

  int run() override {
    const Bytes file = map_file(io::model_file_of(model_.path));
    // Storing the module would produce its weights, which nothing here needs.
    model_.no_cache = true;
    const module::Module module = compiler_ == nullptr || module::is_module_file(file)
                                      ? read_compiled(model_, file)
                                      : compiler_(model_, file, runtime::resolve_targets(target_));
    report(to_text(module), to_json(module), json_path_);
    return 0;
  }

 private:
  Compiler compiler_;
  ModelArguments model_;
  /// The quickest to compile for.
  std::string target_ = "vm";
  std::string json_path_;
};

}  // namespace

std::shared_ptr<Command> inspect_command(Compiler compiler) { return std::make_shared<InspectCommand>(compiler); }

}  // namespace isorun::tools::cli
