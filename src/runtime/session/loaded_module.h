#pragma once

#include <unordered_set>
#include "runtime/session/execution.h"
#include "runtime/session/turn.h"
#include "runtime/session/weights.h"

namespace isorun::runtime {

struct SessionOptions {
  /// If not "", only code compiled for the profile of this name will do.
  std::string profile;
  /// How many threads may prepare weights.
  int threads = 1;
  /// Without it, a module that makes host calls is refused.
  HostFunctionTable host_functions = nullptr;
  /// For the random operators that have no seed of their own. Without it, one is drawn.
  std::optional<uint64_t> seed;
  /// Values for the module's parameters, and for inputs that have a default. They are copied.
  std::vector<Input> weights;
  /// If set, is told how many bytes of the weights have been loaded.
  LoadProgress progress;
};

/// The executable that makes most use of a device. If there is none that it can run, a DeviceError says why.
const module::Executable& choose_executable(const module::Module& module, const DeviceInfo& device,
                                            std::string_view profile = "");

/// What the sessions of one model on one device share: code, weights, and the executions that no run is using. Any
/// thread may use it.
class LoadedModule {
 public:
  /// `module` has passed module::verify, as one from a file has.
  LoadedModule(const std::shared_ptr<const module::Module>& module, const std::shared_ptr<Device>& device,
               const SessionOptions& options);

  const LoadedCode& code() const { return code_; }
  /// Whether the weight of that name in the options became a parameter's value.
  bool has_bound(const std::string& name) const { return bound_weights_.contains(name); }

  /// Whether this is the child of a fork and the device did not come along. It then refuses all work, and must be
  /// leaked: its destructor would wait for threads that only the parent has.
  bool is_lost_to_fork() const { return !code_.is_synchronous() && process_ != os::process_id(); }

  /// Calls `work` with an execution that has entered `stream`, and that nothing else uses meanwhile. `work` must finish
  /// or leave it, unless it throws.
  void with_execution(StreamHandle stream, FunctionRef<void(Execution&)> work);

  /// The device memory that idle executions hold for inputs, outputs and intermediate tensors.
  size_t pooled_bytes();

 private:
  struct Idle {
    std::unique_ptr<Execution> execution;
    /// That of its last run.
    StreamHandle stream = 0;
  };

  /// Declared first, so that it acts once all the memory has been let go.
  struct FreeAtEnd {
    std::shared_ptr<Device> device;
    ~FreeAtEnd() { device->finish_freeing(); }
  };

  std::unique_ptr<Execution> acquire(StreamHandle stream);

  FreeAtEnd free_at_end_;
  int process_ = os::process_id();
  LoadedCode code_;
  std::unordered_set<std::string> bound_weights_;
  std::atomic<int> in_flight_ = 0;
  Turn turn_;
  /// The most recently used last.
  std::vector<Idle> idle_;
};

}  // namespace isorun::runtime
