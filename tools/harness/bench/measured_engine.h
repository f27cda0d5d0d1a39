#pragma once

#include "tools/harness/bench/results.h"
#include "tools/harness/bench/task.h"

namespace isorun::tools::harness::bench {

/// The engine of an entry. It is not started.
std::unique_ptr<Engine> make_engine(const Workload& workload, const Entry& entry, const EngineRegistry& registry,
                                    const ArtifactCache& artifacts);

/// An entry of a workload, for one build of isorun, as it is measured. Once it has failed, its steps do nothing.
///
/// isorun compiles once, and loads the module in a new process each round. Another engine keeps its process, since it
/// may take minutes to load, so all its rounds make one ProcessRun.
class MeasuredEngine {
 public:
  /// Make it in a thread that outlives it.
  MeasuredEngine(const Workload& workload, const Entry& entry, const EngineRegistry& registry,
                 ArtifactCache& artifacts);

  const Entry& entry() const { return entry_; }
  const EngineRegistry& registry() const { return registry_; }
  Measurement& measurement() { return measurement_; }
  bool is_alive() const { return measurement_.outcome == Outcome::Ok; }
  void fail(Outcome outcome, const std::string& message);
  void fail(const EngineFailure& failure);

  // Any thread may call these. They throw a DeviceError if the engine or its device is missing.
  void open();
  void compile();
  void load_peer(const Task& task);

  /// Times one compilation.
  void compile_again();

  /// Makes it ready for turns: started, checked and warm.
  void begin_round(int round, Task& task, double warm_up_seconds);
  /// The latest time of a call.
  double call_seconds() const { return call_seconds_; }
  void take_turn(double seconds);
  void end_round(bool is_last);

 private:
  template <typename Step>
  void attempt(const Step& step);
  void load_module();
  void check(Task& task);
  void warm_up(double seconds);

  const Workload& workload_;
  const Entry& entry_;
  const EngineRegistry& registry_;
  ArtifactCache& artifacts_;
  Measurement measurement_;
  std::unique_ptr<Engine> engine_;
  std::string target_;
  std::string module_path_;

  // Of the present process.
  ProcessRun run_;
  std::vector<double> times_;
  double call_seconds_ = 0;
};

}  // namespace isorun::tools::harness::bench
