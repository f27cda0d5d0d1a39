#pragma once

#include <optional>
#include "base/function_ref.h"
#include "runtime/session/completion.h"
#include "runtime/session/loaded_code.h"
#include "runtime/session/memory_pool.h"
#include "runtime/session/profile.h"

namespace isorun::runtime {

/// Runs host programs one at a time, with a queue and a pool of memory of its own. A run is: `enter`, `begin`, fill in
/// the input registers, `guard_holds`, `execute`, take the outputs, then `finish` or `leave`, or `abandon` after any
/// failure.
class Interpreter {
 public:
  /// `code` must outlive the interpreter.
  explicit Interpreter(const LoadedCode& code);

  /// Starts a run, or some copies, on a stream of the caller's or for 0 on the queue's own. `abandon` may only follow
  /// if this has succeeded.
  void enter(StreamHandle stream, bool has_company);
  void follow_default_stream() { queue_->follow_default_stream(); }
  void wait_for(const Fence& fence) { queue_->wait_for(fence); }

  void begin(const module::Function& function);
  Bits& scalar(int32_t index) { return scalars_[index]; }
  Buffer& buffer(int32_t index) { return buffers_[index]; }
  int64_t size_of(const module::Dimension& dimension) const {
    return dimension.size >= 0 ? dimension.size : static_cast<int64_t>(scalars_[dimension.scalar]);
  }
  bool guard_holds();
  /// Runs a Scalar or a Move.
  void compute(const module::HostInstruction& instruction);

  /// Puts an input in a register without a copy, if the device can, as memory that is never written. The host program
  /// then reads its elements with no wait. `bytes` last to the end of the run.
  void bind_host_input(int32_t index, std::span<const std::byte> bytes);
  /// The host's bytes as a buffer, if the device can use them in place.
  std::optional<Buffer> borrow(std::span<const std::byte> bytes, Buffer::Owner owner);
  /// The next memory for register `index` is `buffer`, if it has the size that is asked for.
  void offer(int32_t index, Buffer buffer);
  /// Keeps a buffer's block from being freed or used again while this run's work is queued.
  void keep(const Buffer& buffer);

  /// Runs the body, on and into `variables`. Launches may still be queued afterwards.
  void execute(std::span<Buffer> variables, Profile* profile, FunctionRef<void()> checkpoint);
  void release_buffers();

  /// Waits for the queue, and throws if a kernel found a fault.
  void finish();
  /// Ends the run with its work still queued. If the queue has no fences, it waits as `finish` does, and gives null.
  std::shared_ptr<Completion> leave();
  /// Drops queued work.
  void abandon() noexcept;

  /// These take effect after the launches so far.
  Buffer allocate(size_t bytes) { return pool_.allocate(bytes); }
  Buffer upload(std::span<const std::byte> bytes);
  void upload(std::span<const std::byte> bytes, const Range& destination);
  void download(const Range& source, std::span<std::byte> destination);
  void copy(const Range& source, const Range& destination);
  Buffer copy_of(const Buffer& source);
  void drain();

  /// Frees the idle blocks of the pool.
  void trim_pool() { pool_.clear(); }
  void save_memory(bool saves) { pool_.save_memory(saves); }
  size_t pooled_bytes() const { return pool_.held_bytes(); }

 private:
  [[noreturn]] void fail_check(const module::HostInstruction& instruction);
  void watch_flag(const module::HostInstruction& instruction);
  /// Waits for the queue if any flag is watched, and fails the run if one has been raised.
  void check_flags();
  void allocate_into(int32_t index, size_t bytes);
  void slice(const module::HostInstruction& instruction);
  void take(int32_t destination, int32_t source);
  void grow(const module::HostInstruction& instruction);
  void store_words(const module::HostInstruction& instruction);
  void launch(int32_t index);
  void read(const module::HostInstruction& instruction);
  void call_host(int32_t index);
  HostTensor download_operand(const module::Port& port);
  void upload_result(const module::HostCall& call, const module::Port& port, const HostTensor& result);
  void flush();
  void clear_batch();

  const LoadedCode& code_;
  MemoryPool pool_;
  /// The first is the present run's. The others are idle, or are held by runs that have been left queued.
  std::vector<std::shared_ptr<FaultFlags>> flags_;

  const module::Function* function_ = nullptr;
  std::vector<Bits> scalars_;
  std::vector<Buffer> buffers_;
  /// By register.
  std::vector<std::pair<int32_t, std::span<const std::byte>>> host_inputs_;
  std::vector<std::pair<int32_t, Buffer>> offers_;
  std::vector<std::shared_ptr<Memory>> kept_;
  std::vector<int64_t> shown_;
  std::vector<uint32_t> words_;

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
