#include "compiler/pipeline/model.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/program.h"
#include "compiler/cache/module_cache.h"
#include "compiler/import/checkpoints/import.h"
#include "compiler/ir/tensor/builder.h"
#include "compiler/pipeline/compile.h"
#include "compiler/pipeline/model_format.h"
#include "compiler/pipeline/tuner.h"
#include "format/module/file.h"
#include "format/module/reproducibility.h"

namespace isorun::compiler {
namespace {

/// Covers all that decides a compiled module but the model.
Hash settings_key(const Hash& build, const std::vector<Target>& targets, const ModelOptions& options) {
  Hash key = build;
  const auto add = [&](std::string_view text) { key = combine(key, hash_text(text)); };
  add(format("precision {}", static_cast<int>(options.compiler.precision)));
  add(format("reproducible {}", options.compiler.is_reproducible));
  add(format("optimizes {}", optimizes()));
  for (const auto& [name, size] : options.import.dimensions) add(format("dimension {} {}", size, name));
  for (const auto& [name, shape] : options.import.shapes) add(format("shape [{}] {}", join(shape, ","), name));
  for (const auto& [name, shape] : options.import.examples) add(format("example [{}] {}", join(shape, ","), name));
  add(format("on demand {}", options.import.compiles_on_demand));
  add(format("entries {}", static_cast<int>(options.import.entries)));
  add(format("tuned {}", options.compiler.timer ? options.compiler.threads : 0));
  for (const Target& target : targets) key = combine(key, hash_of(target));
  return key;
}

class CachedCompile {
 public:
  CachedCompile(const Hash& build, const Bytes& model, const std::vector<Target>& targets, const ModelOptions& options)
      : model_(model),
        targets_(targets),
        options_(options),
        settings_(settings_key(build, targets, options)),
        cache_(options.cache_folder, cache::default_capacity(), options.compiler.threads) {}

  module::Module load() {
    // Most models hold their weights, and are found with no need to parse them.
    uint64_t bytes = model_.size();
    for (const auto& [location, part] : options_.import.external_parts) bytes += part.size();
    const bool tries_whole_first = options_.import.binding != import::Binding::All &&
                                   bytes < import::kLargeModelBytes && !import::is_checkpoint(model_);
    std::optional<module::Module> found = tries_whole_first ? find_whole() : std::nullopt;
    if (found) return std::move(*found);
    if (const auto outline = outline_model(model_, options_.import)) return load_outlined(*outline);
    if (!tries_whole_first) found = find_whole();
    return found ? std::move(*found) : compile_whole();
  }

 private:
  /// The path counts, since external data is found by it.
  const Hash& whole_key() {
    if (whole_key_) return *whole_key_;
    Hash key = combine(combine(settings_, module::checksum(model_)), hash_text(options_.import.path));
    for (const auto& [location, part] : options_.import.external_parts) {
      key = combine(combine(key, hash_text(location)), module::checksum(part));
    }
    return whole_key_.emplace(key);
  }

  std::optional<module::Module> find_whole() { return cache_.find(whole_key(), options_.import.on_external_file); }

  module::Module compile_whole() {
    std::vector<cache::Dependency> dependencies;
    ModelOptions options = options_;
    options.import.on_external_file = [&](const std::string& path, const Bytes& contents) {
      if (options_.import.on_external_file) options_.import.on_external_file(path, contents);
      dependencies.push_back({path, module::checksum(contents)});
    };
    module::Module compiled = compile_model(model_, targets_, options);
    return store(whole_key(), std::move(compiled), dependencies);
  }

  module::Module load_outlined(const import::Outline& outline) {
    const Hash key = combine(settings_, outline.hash);
    std::optional<module::Module> module = cache_.find(key);
    if (!module) module = store(key, compile_model(model_, targets_, options_), {});
    ISORUN_ASSERT(module->parameters.size() == outline.parameters.size());
    for (size_t i = 0; i < outline.parameters.size(); ++i) module->parameters[i].value = outline.parameters[i].value;
    return std::move(*module);
  }

  module::Module store(const Hash& key, module::Module compiled,
                       std::span<const cache::Dependency> dependencies) const {
    try {
      // The stored copy's weights are pages of a file, which the system can share and reclaim.
      return cache_.store(key, compiled, dependencies);
    } catch (const UserError& error) {
      if (options_.compiler.warn) options_.compiler.warn(format("the compiled model is not cached: {}", error.what()));
      return compiled;
    }
  }

  const Bytes& model_;
  const std::vector<Target>& targets_;
  const ModelOptions& options_;
  Hash settings_;
  cache::ModuleCache cache_;
  std::optional<Hash> whole_key_;
};

}  // namespace

module::Module compile_model(const Bytes& model, const std::vector<Target>& targets, const ModelOptions& options) {
  const std::string& path = options.import.path;
  if (module::is_module_file(model)) user_error("{}: this is a compiled module; give the model it came from", path);
  if (options.compiler.progress) options.compiler.progress("importing", 0, 1);
  import::Options settings = options.import;
  settings.is_for_gpus = !options.compiler.is_reproducible && std::ranges::any_of(targets, &Target::has_workgroups);
  const tensor::Program program = import_model(model, settings);
  model.evict();
  try {
    return compile(program, targets, options.compiler);
  } catch (const UserError& error) {
    if (std::string_view(error.what()).starts_with(path)) throw;
    user_error("{}: {}", path, error.what());
  }
}

void check_model(const Bytes& model, const import::Options& options) { import_model(model, options); }

module::Module load_model(const Bytes& file, const std::vector<Target>& targets, const ModelOptions& given) {
  if (module::is_module_file(file)) {
    module::Module module = module::read_module(file, given.import.path, given.compiler.threads);
    if (given.compiler.is_reproducible) module::require_reproducible(module, given.import.path);
    return module;
  }
  ModelOptions options = given;
  if (options.import.binding == import::Binding::None) {
    options.import.binding = import::Binding::IfLarge;
    options.import.keeps_filters =
        !options.compiler.is_reproducible && std::ranges::count(targets, DeviceKind::Cpu, &Target::kind) != 0;
  }
  const std::span<const std::byte> build = os::build_id();
  if (build.empty() || options.cache_folder.empty() || !options.compiler.dump_folder.empty()) {
    return compile_model(file, targets, options);
  }
  return CachedCompile(hash_bytes(build), file, targets, options).load();
}

module::Module compile_squares(int64_t elements, const Target& target) {
  tensor::Program program;
  tensor::Function& function = program.functions.emplace_back();
  function.name = "main";
  tensor::Builder builder(function);
  const tensor::Tensor x = builder.input({"x", {""}}, DType::F32, {elements});
  builder.output({"y", {""}}, builder.map(x.shape, [&](const tensor::Position& at) { return x.at(at) * x.at(at); }));
  return compile(program, {target}, {});
}

}  // namespace isorun::compiler
