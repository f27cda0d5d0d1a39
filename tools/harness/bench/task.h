#pragma once

#include "tools/harness/bench/accuracy.h"
#include "tools/harness/bench/artifact_cache.h"
#include "tools/harness/bench/inputs.h"

namespace isorun::tools::harness::bench {

/// The inputs of a workload, and what its outputs must be.
class Task {
 public:
  /// Throws an EngineFailure if the model's inputs cannot be learnt.
  Task(const Workload& workload, const EngineRegistry& registry, ArtifactCache& artifacts);

  const std::string& path() const { return path_; }
  const protocol::Values& inputs() const { return set_.inputs; }
  bool has_seeded_inputs() const { return set_.is_seeded && !set_.inputs.empty(); }

  /// Asks the reference engine, unless the outputs are stored. Throws an EngineFailure.
  void find_expected();
  /// What `answer` is judged against.
  std::string reference_for(const Answer& answer) const;

  /// Below f32, what an engine with weights of its own loses raises the limit for those that are judged after it.
  Accuracy judge(const Answer& answer);

 private:
  /// Runs `use` on an engine that has loaded the model at its own precision.
  void with_loaded(const std::string& name, const std::function<void(Engine&, std::vector<protocol::Port>)>& use) const;
  void ask_reference(const std::string& name);

  const Workload& workload_;
  EngineRegistry registry_;
  ArtifactCache& artifacts_;
  std::string path_;
  bool is_onnx_ = false;
  InputSet set_;
  /// The engine that gave the outputs; "" if they are stored.
  std::string reference_;
  /// The least error of the engines that have weights of their own.
  std::optional<double> peer_error_;
};

}  // namespace isorun::tools::harness::bench
