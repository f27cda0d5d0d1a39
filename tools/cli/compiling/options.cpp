#include <utility>

#include "base/error.h"
#include "compiler/cache/module_cache.h"
#include "format/module/generation.h"
#include "runtime/drivers/trial_timer.h"
#include "tools/cli/compiling/commands.h"

namespace isorun::tools::cli {
namespace {

compiler::import::Entries entries_for(std::string_view entry) {
  return entry == module::generation::kEntry ? compiler::import::Entries::Generate : compiler::import::Entries::Main;
}

}  // namespace

const compiler::EntryPoints& library_compiler() {
  const compiler::EntryPoints* found = isorun_private_compiler(ISORUN_VERSION);
  if (found == nullptr)
    user_error("the libisorun that was loaded is not of version " ISORUN_VERSION "; check LD_LIBRARY_PATH");
  return *found;
}

compiler::ModelOptions model_options(const ModelArguments& model, Progress& progress) {
  compiler::ModelOptions options;
  options.import.path = model.path;
  options.import.dimensions = model.dimensions();
  options.import.shapes = model.shapes();
  if (model.examples) options.import.examples = *model.examples;
  options.import.compiles_on_demand = model.examples.has_value();
  if (!model.entry.empty()) options.import.entries = entries_for(model.entry);
  options.import.device_bytes = model.device ? model.device->info().memory_bytes : 0;
  options.compiler.precision = compiler::parse_precision(model.precision);
  options.compiler.is_reproducible = model.is_reproducible;
  options.compiler.threads = model.thread_count();
  options.compiler.progress = [&](std::string_view stage, size_t done, size_t total) {
    progress.update(stage, done, total);
  };
  if (model.weights) {
    options.import.binding = compiler::import::Binding::All;
    for (const io::NamedTensor& weight : *model.weights) options.import.given_weights[weight.name] = weight.tensor;
  }
  options.cache_folder = model.no_cache ? "" : compiler::cache::default_folder();
  options.compiler.tuning_folder = options.cache_folder;
  if (model.tunes) options.compiler.timer = runtime::trial_timer(model.device, {model.thread_count()});
  options.compiler.warn = [&](const std::string& message) {
    progress.clear();
    note("warning: " + message);
  };
  return options;
}

module::Module compile_through_cache(const ModelArguments& model, const Bytes& file,
                                     const std::vector<Target>& targets) {
  Progress progress;
  return library_compiler().load_model(file, targets, model_options(model, progress));
}

module::Module compile_for_worker(const worker::CompileRequest& request) {
  compiler::ModelOptions options;
  options.import.path = request.path;
  options.import.dimensions = request.dimensions;
  options.import.shapes = request.shapes;
  options.import.examples = request.examples;
  options.import.compiles_on_demand = request.compiles_on_demand;
  options.import.entries = request.generates ? compiler::import::Entries::Generate : compiler::import::Entries::Main;
  options.compiler.precision = compiler::parse_precision(request.precision);
  options.compiler.is_reproducible = request.is_reproducible;
  options.compiler.threads = request.threads;
  if (request.tunes) options.compiler.timer = runtime::trial_timer(nullptr, {request.threads});
  options.compiler.tuning_folder = compiler::cache::default_folder();
  bool is_imported = false;
  options.compiler.progress = [&](std::string_view stage, size_t, size_t) {
    if (stage != "importing" && !std::exchange(is_imported, true)) request.on_imported();
  };
  uint64_t steps = 0;
  return library_compiler().compile_model(request.model, {request.target}, options, steps);
}

}  // namespace isorun::tools::cli
