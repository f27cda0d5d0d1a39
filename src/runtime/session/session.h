#pragma once

#include <deque>

#include "runtime/session/loaded_module.h"
#include "runtime/session/output_shapes.h"

namespace isorun::runtime {

/// One caller's state over a loaded module: its variables, its seed and its values for inputs that have a default. Any
/// thread may use it. Runs overlap, unless the module has variables.
class Session {
 public:
  /// `module` has passed module::verify, as one from a file has.
  Session(const std::shared_ptr<const module::Module>& module, const std::shared_ptr<Device>& device,
          const SessionOptions& options = {});
  /// A session with fresh state over the code and weights of `other`. Only `options.seed` and `options.weights` count,
  /// and those may not name a parameter.
  Session(const Session& other, const SessionOptions& options);
  ~Session();

  const module::Module& module() const { return *loaded_->code().module; }
  const module::Executable& executable() const { return loaded_->code().executable; }
  const std::shared_ptr<Device>& device() const { return loaded_->code().device; }

  /// Gives the outputs in the entry point's order. Each is its destination, or has memory of its own, which no later
  /// run touches. A run that fails leaves the session as it was, but for what was donated.
  std::vector<Tensor> run(std::span<const Input> inputs, const RunOptions& options = {});

  /// Waits for the runs that have been queued, and throws the failure of one that has not been reported yet.
  void wait();

  /// Gives the variables their initial values again.
  void reset();

  DeviceTensor to_device(const HostTensor& tensor);
  HostTensor to_host(const DeviceTensor& tensor);
  /// The same elements with no spare room between them.
  DeviceTensor make_dense(DeviceTensor tensor);

  /// Memory on the device with no values yet.
  DeviceTensor allocate(size_t bytes);
  /// Copies dense tensors of equal sizes, after the work of `stream`, and waits for that.
  void copy(std::span<const Tensor> sources, std::span<const Tensor> destinations, StreamHandle stream);
  /// The shapes that a run would give the outputs, where the shapes of the inputs decide them.
  OutputShapes output_shapes(std::span<const Input> inputs, std::string_view entry);

  /// See LoadedModule.
  bool is_lost_to_fork() const { return loaded_->is_lost_to_fork(); }
  size_t pooled_bytes() { return loaded_->pooled_bytes(); }
  /// The device memory that the weights take.
  size_t weight_bytes() const;

 private:
  void start(const SessionOptions& options, bool has_bound_parameters);
  std::vector<Input> with_presets(std::span<const Input> inputs, std::string_view entry) const;
  std::vector<Tensor> run_bound(Execution& execution, const RunOptions& options);
  /// Retires the queued runs that have ended, and waits until at most `most` are left.
  void retire_queued(size_t most);

  std::shared_ptr<LoadedModule> loaded_;
  /// Values for inputs that have a default, such as those of a LoRA adapter.
  std::vector<Input> presets_;
  /// Empty if no variable starts as the seed.
  Buffer seed_;

  /// Held for the whole of a run, if there are variables.
  Turn state_turn_;
  /// Empty once a run that updated them in place has failed.
  std::vector<Buffer> variables_;
  /// The queued run that writes them, if one does.
  std::shared_ptr<Completion> state_writer_;

  std::mutex queued_mutex_;
  std::deque<std::shared_ptr<Completion>> queued_;
};

}  // namespace isorun::runtime
