#include "tools/harness/bench/artifact_cache.h"

#include <unistd.h>

#include "base/error.h"
#include "base/output_file.h"
#include "tools/harness/bench/sources.h"
#include "tools/harness/onnx/fields.h"
#include "tools/harness/onnx/skeleton.h"

namespace isorun::tools::harness::bench {
namespace {

Sizes fixed_sizes(const Workload& workload, const Entry& entry) {
  return entry.symbolic || workload.generation ? Sizes() : workload.model.sizes;
}

}  // namespace

ArtifactCache::ModelArtifacts& ArtifactCache::artifacts_of(const Model& model) {
  const std::lock_guard lock(mutex_);
  return by_model_[model.name];
}

void ArtifactCache::forget(const Model& model) {
  const std::lock_guard lock(mutex_);
  by_model_.erase(model.name);
}

CompiledModule ArtifactCache::make_once(const Model& model, const std::string& key,
                                        const std::function<CompiledModule()>& make) {
  ModelArtifacts& of_model = artifacts_of(model);
  std::unique_lock lock(mutex_);
  // The first thread to ask for a deferred result makes it, and the others wait.
  const auto result = of_model.made.try_emplace(key, std::async(std::launch::deferred, make)).first->second;
  lock.unlock();
  return result.get();
}

std::string ArtifactCache::file_of(const Model& model) {
  const auto make = [&]() -> CompiledModule {
    const std::string path = obtain(model, options_.cache_folder, interruption_);
    const Bytes file = map_file(path);
    std::optional<Bytes> filled;
    try {
      filled = onnx::fill_weights(file);
    } catch (const UserError& error) {
      user_error("{}: {}", model.source, error.what());
    }
    if (!filled) return {path};
    const std::string filled_path = artifacts_of(model).scratch.new_path(model.name + ".onnx");
    write_file(filled_path, onnx::as_text(*filled));
    return {filled_path};
  };
  return make_once(model, "", make).path;
}

CompiledModule ArtifactCache::compile(const Workload& workload, const Entry& entry, const EngineRegistry& registry,
                                      const std::string& target) {
  const ModelSource source = {
      .path = file_of(workload.model), .sizes = fixed_sizes(workload, entry), .generation = workload.generation};
  const int threads = workload.compile_only && workload.threads > 0 ? workload.threads : options_.cpus;
  Engine compiler(
      registry.find_compiler(),
      {.threads = threads, .precision = workload.precision, .seconds = options_.timeout, .tunes = workload.tunes},
      interruption_);
  compiler.open();
  compiler.begin_case();
  const std::string path = artifacts_of(workload.model).scratch.new_path(workload.model.name + ".isorun");
  return {path, compiler.compile(source, target, path)};
}

CompiledModule ArtifactCache::module_of(const Workload& workload, const Entry& entry, const EngineRegistry& registry,
                                        const std::string& target) {
  const std::string key = format("{}\n{}\n{}\n{}\n{}\n{}", registry.program, target, workload.precision, workload.tunes,
                                 workload.generation.has_value(), to_string(fixed_sizes(workload, entry)));
  return make_once(workload.model, key, [&] { return compile(workload, entry, registry, target); });
}

Compilation ArtifactCache::compile_again(const Workload& workload, const Entry& entry, const EngineRegistry& registry,
                                         const std::string& target) {
  const CompiledModule module = compile(workload, entry, registry, target);
  unlink(module.path.c_str());
  return module.compilation;
}

}  // namespace isorun::tools::harness::bench
