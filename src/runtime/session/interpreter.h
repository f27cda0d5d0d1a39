#pragma once

#include "base/function_ref.h"
#include "runtime/session/fault_flags.h"
#include "runtime/session/host_calls.h"
#include "runtime/session/memory_pool.h"
#include "runtime/session/profile.h"

namespace isorun::runtime {

/// Runs the host programs of one verified executable on one device, one at a time. A run is: `begin`, fill in the
/// input registers, `guard_holds`, `execute`, take the outputs, then `commit`, or `abandon` after any failure.
class Interpreter {
 public:
  /// All three must outlive the interpreter. `threads` may produce weights.
  Interpreter(const module::Module& module, const module::Executable& executable, Device& device, int threads,
              HostFunctionTable host_functions, std::optional<uint64_t> seed);

  void begin(const module::Function& function);
  Bits& scalar(int32_t index) { return scalars_[index]; }
  Buffer& buffer(int32_t index) { return buffers_[index]; }
  int64_t size_of(const module::Dimension& dimension) const {
    return dimension.size >= 0 ? dimension.size : static_cast<int64_t>(scalars_[dimension.scalar]);
  }
  bool guard_holds();
  /// Runs the body. Launches may still be queued afterwards.
  void execute(Profile* profile, FunctionRef<void()> checkpoint);
  /// Empties the buffer registers.
  void release_buffers();
  /// Waits for the queue, and keeps what the run wrote to variables unless a kernel found a fault.
  void commit();
  /// Drops queued work, and leaves the variables as they were before the run.
  void abandon() noexcept;

  void reset_variables();
  const Buffer& weight(int32_t index) const { return weights_[index]; }

  /// These take effect after the launches so far.
  Buffer upload(std::span<const std::byte> bytes);
  void download(const Range& source, std::span<std::byte> destination);
  Buffer copy_of(const Buffer& source);
  void drain();
  /// Whether the device computes in this process, and has finished a batch once it is submitted.
  bool is_synchronous() const { return is_synchronous_; }

  size_t pooled_bytes() const { return pool_.held_bytes(); }

 private:
  void compute(const module::HostInstruction& instruction);
  [[noreturn]] void fail_check(const module::HostInstruction& instruction);
  void watch_flag(const module::HostInstruction& instruction);
  /// Waits for the queue if any flag is watched, and fails the run if one has been raised.
  void check_flags();
  void slice(const module::HostInstruction& instruction);
  void take(int32_t destination, int32_t source);
  void write_variable(int32_t variable, const Buffer& value);
  void launch(int32_t index);
  void read(const module::HostInstruction& instruction);
  void call_host(int32_t index);
  HostTensor download_operand(const module::Port& port);
  void upload_result(const module::HostCall& call, const module::Port& port, const HostTensor& result);
  void flush();
  void clear_batch();

  const module::Module& module_;
  const module::Executable& executable_;
  /// Whether a batch is done by the time it is submitted.
  bool is_synchronous_;
  HostCalls host_calls_;
  std::vector<Buffer> weights_;
  std::vector<Buffer> variables_;
  /// Empty if no variable starts as the seed.
  Buffer seed_;
  std::unique_ptr<FaultFlags> flags_;
  MemoryPool pool_;

  const module::Function* function_ = nullptr;
  std::vector<Bits> scalars_;
  std::vector<Buffer> buffers_;
  /// The variables as the present run sees them.
  std::vector<Buffer> next_variables_;
  std::vector<int64_t> shown_;
  Batch batch_;
  /// The operations and bytes of its launches.
  uint64_t batch_work_ = 0;
  /// Whether the queue may be at work.
  bool busy_ = false;

  Profile* profile_ = nullptr;
  /// While profiling, the launch that each dispatch of the batch came from.
  std::vector<int32_t> profiled_launches_;

  /// Last, so that it ends before the memory that its recordings refer to.
  std::unique_ptr<Queue> queue_;
};

}  // namespace isorun::runtime
