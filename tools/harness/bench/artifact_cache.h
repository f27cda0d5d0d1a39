#pragma once

#include <functional>
#include <future>
#include <mutex>

#include "tools/harness/bench/plan.h"
#include "tools/harness/bench/scratch.h"

namespace isorun::tools::harness::bench {

struct RunOptions {
  /// How many engines may be prepared at once.
  int jobs = 1;
  int cpus = 1;
  /// The time allowed for one request, such as to compile.
  double timeout = 1200;
  /// Gives the outputs that are not stored; "" for ONNX Runtime where it can, else vm.
  std::string reference;
  std::string cache_folder;
  /// If set, is told once of each model that is timed on seeded inputs, on the thread that runs the workloads.
  std::function<void(const Model&)> on_seeded;
};

struct CompiledModule {
  std::string path;
  Compilation compilation;
};

/// Makes the files that benchmarks need, each once, and keeps them until their model is done with.
/// Any thread may use it.
class ArtifactCache {
 public:
  ArtifactCache(RunOptions options, const Interruption& interruption)
      : options_(std::move(options)), interruption_(interruption) {}

  const RunOptions& options() const { return options_; }
  const Interruption& interruption() const { return interruption_; }

  /// The model's file: downloaded if it is remote, and with weights if it is a skeleton.
  std::string file_of(const Model& model);
  /// `target` is as Engine::compile takes it. Throws an EngineFailure.
  CompiledModule module_of(const Workload& workload, const Entry& entry, const EngineRegistry& registry,
                           const std::string& target);
  /// Compiles in a new process, even if that has been done before, and keeps nothing.
  Compilation compile_again(const Workload& workload, const Entry& entry, const EngineRegistry& registry,
                            const std::string& target);
  /// Removes what was made for a model.
  void forget(const Model& model);

 private:
  struct ModelArtifacts {
    Scratch scratch;
    std::map<std::string, std::shared_future<CompiledModule>> made;
  };

  ModelArtifacts& artifacts_of(const Model& model);
  CompiledModule make_once(const Model& model, const std::string& key, const std::function<CompiledModule()>& make);
  CompiledModule compile(const Workload& workload, const Entry& entry, const EngineRegistry& registry,
                         const std::string& target);

  RunOptions options_;
  const Interruption& interruption_;
  std::mutex mutex_;
  std::map<std::string, ModelArtifacts> by_model_;
};

}  // namespace isorun::tools::harness::bench
