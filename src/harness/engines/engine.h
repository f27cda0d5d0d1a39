#pragma once

#include "harness/engines/roster.h"
#include "harness/results/stage.h"
#include "protocol/value.h"

namespace isorun::protocol {
struct Message;
}

namespace isorun::harness {

/// An engine did not do what it was asked.
class EngineFailure : public std::runtime_error {
 public:
  EngineFailure(Stage stage, const std::string& message, bool is_refusal = false)
      : std::runtime_error(message), stage(stage), is_refusal(is_refusal) {}

  Stage stage;
  /// The engine declined in good order, as against crashing or meeting a bug of its own.
  bool is_refusal;
};

struct EngineOptions {
  int threads = 1;
  std::string precision = "model";
  /// The time allowed for a case.
  double seconds = 120;
};

struct ModelSource {
  std::string path;
  /// If set, stands in for what the file holds.
  std::optional<Bytes> contents;
};

/// One engine on one device, behind a worker process that is replaced when it dies, hangs or loses its device.
/// Only the thread that made it may use it.
class Engine {
 public:
  Engine(EngineSpec spec, EngineOptions options, const Interruption& interruption);
  ~Engine();

  const EngineSpec& spec() const { return spec_; }
  /// As of the last `open`.
  const protocol::Identity& identity() const { return identity_; }

  /// Starts the worker if it is not running. Throws a DeviceError if the engine or its device is missing.
  const protocol::Identity& open();

  /// Opens, and starts the clock for the `load` and `run` calls of one case. These throw EngineFailure.
  void begin_case();
  /// Gives the model's inputs, if the engine names them.
  std::vector<protocol::Port> load(const ModelSource& model);
  /// The operators of the model last loaded that the engine says it runs on the host, not on its device.
  const std::vector<std::string>& host_operators() const { return host_operators_; }
  protocol::Values run(const protocol::Values& inputs);

 private:
  Bytes compile_here(protocol::Message request);
  /// Sends `request`, and hands the reply to `read`. On a failure that leaves `process` in doubt, ends it.
  template <typename Read>
  auto ask(std::unique_ptr<Process>& process, const protocol::Message& request, Stage stage, const Read& read);

  EngineSpec spec_;
  EngineOptions options_;
  const Interruption& interruption_;
  std::unique_ptr<Process> worker_;
  std::unique_ptr<Process> compiler_;
  protocol::Identity identity_;
  std::vector<std::string> host_operators_;
  /// The JSON that tells the compiler what the worker's device is.
  std::string target_;
  double allowed_seconds_ = 0;
  Deadline deadline_;
};

}  // namespace isorun::harness
