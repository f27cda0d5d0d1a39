#pragma once

#include "runtime/session/interpreter.h"
#include "runtime/session/run_options.h"

namespace isorun::runtime {

/// All that one run in flight needs for itself. It brings the caller's tensors to an interpreter, and the results back.
class Execution {
 public:
  /// `code` must outlive this.
  explicit Execution(const LoadedCode& code) : code_(code), interpreter_(code) {}

  Interpreter& interpreter() { return interpreter_; }

  /// Chooses a specialization and takes the inputs. Nothing of the caller's has changed yet if this throws.
  void bind(std::span<const Input> inputs, const RunOptions& options);
  /// Gives the outputs after Interpreter::execute. Work on them may still be queued.
  std::vector<Tensor> collect(const RunOptions& options);

  /// Chooses a specialization, and sets the registers that hold the sizes of its inputs.
  const module::Function& select_specialization(std::span<const Input> inputs, const RunOptions& options);

  /// The elements of `tensor` with no spare room between them, where they lie if that can be.
  Buffer dense_buffer(const DeviceTensor& tensor);
  HostTensor download(const DeviceTensor& tensor);
  /// Queues a copy between dense tensors of equal sizes.
  void copy(const Tensor& source, const Tensor& destination);

 private:
  bool bind_sizes(std::span<const Input> inputs, const RunOptions& options);
  void check_tensor(std::string_view role, std::string_view name, const Tensor& tensor) const;
  void follow_writer(const Tensor& tensor, const RunOptions& options, bool is_donated = false);
  void bind_input(const module::Port& port, const Input& input, bool is_destination);
  std::optional<Buffer> lend(const Tensor& tensor);
  DeviceTensor result_of(const module::Port& port);
  void copy_runs(const DeviceTensor& tensor, const Range& destination);
  void download_runs(const DeviceTensor& tensor, std::span<std::byte> destination);
  void deliver(const module::Port& port, const DeviceTensor& result, const Tensor& destination);
  Tensor hand_over(DeviceTensor result, bool on_device);

  const LoadedCode& code_;
  Interpreter interpreter_;
  const module::Function* function_ = nullptr;
  /// For each input of the specialization, what was given, or null.
  std::vector<const Input*> given_;
  /// While binding: the given inputs that are also destinations, and the destinations that they are.
  std::vector<bool> is_updated_;
  std::vector<bool> holds_input_;
};

}  // namespace isorun::runtime
