#include "api/core/compiler.h"

#include "compiler/cache/module_cache.h"
#include "compiler/pipeline/model.h"
#include "runtime/drivers/trial_timer.h"

namespace isorun::api {

isorun_model compile(const isorun_model& model, const std::vector<Target>& targets, const isorun_options& options,
                     Purpose purpose, const std::shared_ptr<runtime::Device>& device) {
  compiler::ModelOptions settings;
  settings.import.path = model.path;
  settings.import.external_parts = model.parts;
  settings.import.dimensions = options.dimensions;
  settings.import.shapes = options.shapes;
  settings.import.examples = options.examples;
  settings.import.compiles_on_demand = purpose == Purpose::Session;
  if (purpose == Purpose::Generator) settings.import.entries = compiler::import::Entries::Generate;
  settings.import.device_bytes = device ? device->info().memory_bytes : 0;
  settings.compiler.progress = options.progress;
  settings.compiler.precision = compiler::parse_precision(options.precision);
  settings.compiler.is_reproducible = options.is_reproducible;
  settings.compiler.threads = options.thread_count();
  if (options.tunes) settings.compiler.timer = runtime::trial_timer(device, {options.threads});
  settings.compiler.tuning_folder = options.cache_folder.value_or(compiler::cache::default_folder());
  // Whoever gives a model as bytes may have decrypted it, so its weights must not reach the disk.
  if (!model.sources.empty()) settings.cache_folder = settings.compiler.tuning_folder;
  isorun_model compiled = {.path = model.path, .sources = model.sources, .options = options};
  if (const auto weights = std::exchange(compiled.options.weights, std::nullopt)) {
    settings.import.binding = compiler::import::Binding::All;
    for (const auto& [name, placed] : *weights) {
      settings.import.given_weights[name] = placed.device == "cpu" ? std::optional(placed.to_host()) : std::nullopt;
    }
  }
  settings.import.on_external_file = [&](const std::string& path, const Bytes&) { compiled.sources.add(path); };
  compiled.module = std::make_shared<module::Module>(
      (purpose == Purpose::Module ? compiler::compile_model : compiler::load_model)(model.file, targets, settings));
  return compiled;
}

void check(const isorun_model& model, const std::function<void(std::string_view, std::string_view)>& on_refused_node) {
  compiler::check_model(model.file, {.path = model.path,
                                     .compiles_on_demand = true,
                                     .external_parts = model.parts,
                                     .on_refused_node = on_refused_node});
}

}  // namespace isorun::api
