#pragma once

#include "tools/harness/engines/registry.h"
#include "tools/harness/results/stage.h"
#include "tools/protocol/generation.h"
#include "tools/protocol/value.h"

namespace isorun::tools::protocol {
struct Message;
}

namespace isorun::tools::harness {

/// An engine did not do what it was asked.
class EngineFailure : public std::runtime_error {
 public:
  EngineFailure(Stage stage, const std::string& message, Cause cause = Cause::Internal)
      : std::runtime_error(message), stage(stage), cause(cause) {}

  /// Whether the engine declined in good order, as against crashing or meeting a bug of its own.
  bool is_refusal() const { return cause != Cause::Internal; }

  Stage stage;
  Cause cause;
};

struct EngineOptions {
  int threads = 1;
  std::string precision = "model";
  /// The time allowed for a case.
  double seconds = 120;
  /// If there are any, the worker is kept to these.
  std::vector<int> cores;
  bool is_reproducible = false;
  bool tunes = false;
};

/// Sizes by the name of a dimension, and whole shapes by the name of an input.
struct Sizes {
  std::map<std::string, int64_t> dimensions;
  std::map<std::string, std::vector<int64_t>> shapes;
};

/// A model as a PyTorch module, which `function(name)` in the Python file gives.
struct Definition {
  std::string file;
  std::string function;
  std::string name;
};

struct ModelSource {
  std::string path;
  /// If set, stands in for what the file holds.
  std::optional<Bytes> contents;
  /// The sizes that isorun is to fix.
  Sizes sizes;
  /// If set, the only inputs that will be run, for other engines to specialise on.
  std::optional<protocol::Values> examples;
  std::optional<Definition> definition;
  /// Set if the model is to generate tokens.
  std::optional<protocol::Generation> generation;
};

struct Compilation {
  double seconds = 0;
  std::map<std::string, int64_t> counters;
};

struct Answer {
  protocol::Values outputs;
  /// From an engine that has weights of its own: its plain f32 outputs.
  std::optional<protocol::Values> expected;
  double seconds = 0;
};

/// Each is 0 if the engine does not know it.
struct Usage {
  uint64_t peak_host_bytes = 0;
  uint64_t peak_device_bytes = 0;
  double flops = 0;
  double token_bytes = 0;
};

/// One engine on one device, behind a worker process that is replaced when it dies, hangs or loses its device.
/// One thread at a time may use it. A worker dies with the thread that started it.
class Engine {
 public:
  Engine(EngineSpec spec, EngineOptions options, const Interruption& interruption);
  ~Engine();

  const EngineOptions& options() const { return options_; }
  const EngineSpec& spec() const { return spec_; }
  /// As of the last `open`.
  const protocol::Identity& identity() const { return identity_; }

  /// What `uname -m` prints where the worker runs; "" if it does not say.
  const std::string& architecture() const { return architecture_; }
  /// The JSON that tells `compile` what the device of a worker of isorun's is.
  const std::string& target() const { return target_; }

  /// Starts the worker from this thread, and does not wait for it.
  void start();
  /// Starts the worker if it is not running. Throws a DeviceError if the engine or its device is missing.
  const protocol::Identity& open();

  /// Opens, and starts the clock for the `load` and `run` calls of one case. These throw EngineFailure.
  void begin_case();
  /// Gives the model's inputs, if the engine names them.
  std::vector<protocol::Port> load(const ModelSource& model);
  /// The operators of the model last loaded that the engine says it runs on the host, not on its device.
  const std::vector<std::string>& host_operators() const { return host_operators_; }
  /// Of the model last loaded, as far as the engine tells.
  const Compilation& compilation() const { return compilation_; }
  Answer answer(const protocol::Values& inputs);
  protocol::Values run(const protocol::Values& inputs) { return answer(inputs).outputs; }

  /// Repeats the last run for about `seconds`, and gives the time of each call: at least one, and all above zero.
  std::vector<double> time(double seconds);
  Usage usage(bool count_flops);
  /// Stops the worker until the next request, so that it cannot disturb another that is being timed.
  void pause();

  /// Has a worker of isorun's write a module to `output`. `target` is JSON: a name, or another engine's `target`.
  Compilation compile(const ModelSource& model, const std::string& target, const std::string& output);

 private:
  protocol::Message model_request(const char* type, const ModelSource& model) const;
  Compilation compile_in(std::unique_ptr<Process>& process, const ModelSource& model, const std::string& target,
                         const std::string& output);
  Bytes compile_here(const ModelSource& model);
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
  Compilation compilation_;
  std::string architecture_;
  std::string target_;
  bool is_open_ = false;
  bool is_paused_ = false;
  double allowed_seconds_ = 0;
  Deadline deadline_;
};

}  // namespace isorun::tools::harness
