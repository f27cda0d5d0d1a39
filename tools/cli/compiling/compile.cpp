#include "base/error.h"
#include "base/output_file.h"
#include "base/units.h"
#include "format/io/model_file.h"
#include "format/io/safetensors.h"
#include "format/module/file.h"
#include "runtime/drivers/inventory.h"
#include "tools/cli/common/module_report.h"
#include "tools/cli/compiling/commands.h"

namespace isorun::tools::cli {
namespace {

std::vector<io::NamedTensor> values_of(std::span<const module::Parameter> parameters) {
  std::vector<io::NamedTensor> tensors;
  for (const module::Parameter& parameter : parameters)
    tensors.push_back({parameter.name, {parameter.type, parameter.shape, parameter.value.value()}});
  return tensors;
}

class CompileCommand final : public Command {
 public:
  CompileCommand() : Command("compile", "Compile a model to a .isorun module") {}

  std::vector<Argument> arguments() override {
    return model_.declare({
        {"-t,--target", "TARGET", &target_texts_,
         "KIND[:INDEX][:PROFILE] or a file from `devices --json` (default: cpu)"},
        {"-o,--output", "FILE.isorun", &output_path_, "The module to write", true, Output::Module},
        {"--weights-out", "FILE", &weights_path_,
         "Leave the weights out of the module, and write them there as safetensors", false, Output::Weights},
        {"--entry", "main|generate", &model_.entry, "For a language model, the one entry point to compile"},
        report_option("--json", &json_path_, "Describe the module as JSON; - is standard output"),
        {"--dump-ir", "DIR", &dump_folder_, "Write each stage's IR there as text"},
    });
  }

  int run() override {
    if (!model_.entry.empty() && model_.entry != "main" && model_.entry != "generate")
      user_error("--entry {}: choose main or generate", model_.entry);
    const Stopwatch stopwatch;
    const Bytes file = map_file(io::model_file_of(model_.path));
    for (const std::string& text : target_texts_) note_passed_over(text);
    const std::vector<Target> targets = runtime::distinct_targets(target_texts_);
    if (!dump_folder_.empty()) make_folders(dump_folder_);
    // Opened before compiling, so that a path that cannot be written is reported at once.
    OutputFile output(output_path_);

    Progress progress;
    compiler::ModelOptions options = model_options(model_, progress);
    options.compiler.dump_folder = dump_folder_;
    if (!weights_path_.empty()) options.import.binding = compiler::import::Binding::All;
    uint64_t steps = 0;
    const module::Module module = library_compiler().compile_model(file, targets, options, steps);
    if (!weights_path_.empty()) io::write_safetensors(weights_path_, values_of(module.parameters));
    module::write_module(module, output, options.compiler.threads,
                         [&](size_t done, size_t total) { progress.update("writing weights", done, total); });
    progress.clear();

    const std::string names = join(targets, ", ", [](const Target& target) { return to_string(target); });
    report(format("wrote {} for {} in {}\n", output_path_, names, seconds_text(stopwatch.seconds())),
           to_json(module, steps), json_path_);
    return 0;
  }

 private:
  ModelArguments model_;
  std::vector<std::string> target_texts_ = {"cpu"};
  std::string output_path_;
  std::string weights_path_;
  std::string json_path_;
  std::string dump_folder_;
};

}  // namespace

std::shared_ptr<Command> compile_command() { return std::make_shared<CompileCommand>(); }

}  // namespace isorun::tools::cli
