#pragma once

#include "format/bytecode/lanes.h"
#include "runtime/device/host_device.h"

/// What the two bytecode devices, `vm` and `sim`, have in common.
namespace isorun::runtime {

/// An instruction, ready to run.
struct Step {
  /// Set for Lanewise and Broadcast.
  bytecode::LaneFunction function = nullptr;
  bytecode::Instruction instruction;
};

struct BytecodeKernel {
  std::string name;
  /// Its instructions have moved to `steps`.
  bytecode::Program program;
  std::vector<Step> steps;
  std::vector<TensorMap> tensor_maps;
};

struct BytecodeLaunch {
  const BytecodeKernel* kernel = nullptr;
  std::span<const Range> buffers;
  std::span<const Bits> arguments;
};

/// A memory during a launch.
struct BoundMemory {
  std::byte* start = nullptr;
  uint64_t elements = 0;
  uint32_t element_bytes = 0;

  bool holds(int64_t position, uint64_t count) const {
    return static_cast<uint64_t>(position) <= elements && count <= elements - position;
  }
  std::byte* at(int64_t position) const { return start + position * element_bytes; }
};

/// The registers and the Shared and Private memory of one worker.
class Workspace {
 public:
  /// Makes room for each thread's frame and Private memory. That of thread t follows that of thread t - 1.
  /// With `whole_words`, a buffer includes the rest of its last 32-bit word, as on targets without small integers.
  void bind(const BytecodeLaunch& launch, bool whole_words = false);

  std::byte* frame() const { return frame_; }
  const BoundMemory& memory(uint32_t index) const { return memories_[index]; }

 private:
  std::vector<std::byte> storage_;
  std::byte* frame_ = nullptr;
  std::vector<BoundMemory> memories_;
};

/// Runs the groups of a launch, one at a time.
class GroupInterpreter {
 public:
  virtual ~GroupInterpreter() = default;

  /// `launch` outlives the calls of `run` that follow.
  virtual void begin(const BytecodeLaunch& launch) = 0;
  virtual void run(int64_t group) = 0;
};

/// Verifies the code. Its queues give each of their threads an interpreter.
class BytecodeProgram final : public Program {
 public:
  using InterpreterFactory = std::function<std::unique_ptr<GroupInterpreter>()>;

  BytecodeProgram(const module::Code& code, int threads, InterpreterFactory make_interpreter);

  const std::vector<BytecodeKernel>& kernels() const { return kernels_; }
  std::unique_ptr<Queue> create_queue() override;

 private:
  const module::Code& code_;
  int threads_;
  InterpreterFactory make_interpreter_;
  std::vector<BytecodeKernel> kernels_;
};

/// "shared memory m2 (f32[256])", numbered as Kernel IR prints it.
std::string describe_memory(const BytecodeLaunch& launch, const Workspace& workspace, uint32_t index);

}  // namespace isorun::runtime
