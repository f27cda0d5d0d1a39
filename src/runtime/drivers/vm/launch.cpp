#include "runtime/drivers/vm/launch.h"

#include "base/error.h"

namespace isorun::runtime {
namespace {

using bytecode::Opcode;
using bytecode::Space;

constexpr size_t kAlignment = 64;

size_t aligned(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

size_t local_bytes(const bytecode::Memory& memory, uint32_t threads) {
  if (memory.space == Space::Global) return 0;
  return aligned(memory.elements * byte_size(memory.element) * (memory.space == Space::Private ? threads : 1));
}

BytecodeKernel load_kernel(const module::Code& code, const module::KernelInfo& info) {
  BytecodeKernel kernel{info.name, bytecode::decode(code.images.at(info.image).span(), info.name)};
  std::vector<bool> writes;
  for (const bytecode::Memory& memory : kernel.program.memories) {
    if (memory.space == Space::Global) writes.push_back(memory.written);
  }
  if (writes != info.writes || kernel.program.argument_count != info.scalar_count) {
    user_error("the bytecode of kernel {} does not take the module's arguments; compile the model again", info.name);
  }
  for (const bytecode::Instruction& instruction : kernel.program.instructions) {
    const bool computes = instruction.op == Opcode::Lanewise || instruction.op == Opcode::Broadcast;
    kernel.steps.push_back({computes ? lane_function(instruction) : nullptr, instruction});
  }
  kernel.program.instructions = {};
  kernel.tensor_maps = info.tensor_maps;
  return kernel;
}

class BytecodeQueue final : public HostQueue {
 public:
  BytecodeQueue(const module::Code& code, std::span<const BytecodeKernel> kernels, int threads,
                const BytecodeProgram::InterpreterFactory& make_interpreter)
      : HostQueue(threads), code_(code), kernels_(kernels), workers_(pool_.size()) {
    for (Worker& worker : workers_) worker.interpreter = make_interpreter();
  }

 private:
  struct Worker {
    std::unique_ptr<GroupInterpreter> interpreter;
    /// The launch that it last began.
    uint64_t launch = 0;
  };

  void run(const Batch& batch, const Dispatch& dispatch) override {
    const module::KernelInfo& info = code_.kernels[dispatch.kernel];
    const BytecodeLaunch launch{&kernels_[dispatch.kernel],
                                std::span(batch.buffers).subspan(dispatch.first_buffer, info.writes.size()),
                                std::span(batch.scalars).subspan(dispatch.first_scalar, info.scalar_count)};
    ++launches_;
    pool_.run(dispatch.groups, [&](int64_t group, int index) {
      Worker& worker = workers_[index];
      if (worker.launch != launches_) {
        worker.interpreter->begin(launch);
        worker.launch = launches_;
      }
      worker.interpreter->run(group);
    });
  }

  const module::Code& code_;
  std::span<const BytecodeKernel> kernels_;
  std::vector<Worker> workers_;
  uint64_t launches_ = 0;
};

}  // namespace

void Workspace::bind(const BytecodeLaunch& launch, bool whole_words) {
  const bytecode::Program& program = launch.kernel->program;
  const size_t frame_bytes = aligned(size_t{program.frame_bytes} * program.threads);
  size_t bytes = kAlignment + frame_bytes;
  for (const bytecode::Memory& memory : program.memories) bytes += local_bytes(memory, program.threads);
  if (storage_.size() < bytes) storage_ = std::vector<std::byte>(bytes);

  frame_ = storage_.data() + (-reinterpret_cast<uintptr_t>(storage_.data()) % kAlignment);
  std::byte* next = frame_ + frame_bytes;
  auto buffer = launch.buffers.begin();
  memories_.clear();
  for (const bytecode::Memory& memory : program.memories) {
    const auto size = static_cast<uint32_t>(byte_size(memory.element));
    if (memory.space == Space::Global) {
      memories_.push_back({host_address(*buffer), (buffer->size + (whole_words && size == 4 ? 3 : 0)) / size, size});
      ++buffer;
    } else {
      memories_.push_back({next, static_cast<uint64_t>(memory.elements), size});
      next += local_bytes(memory, program.threads);
    }
  }
}

BytecodeProgram::BytecodeProgram(const module::Code& code, int threads, InterpreterFactory make_interpreter)
    : code_(code), threads_(threads), make_interpreter_(std::move(make_interpreter)) {
  for (const module::KernelInfo& info : code.kernels) kernels_.push_back(load_kernel(code, info));
}

std::unique_ptr<Queue> BytecodeProgram::create_queue() {
  return std::make_unique<BytecodeQueue>(code_, kernels_, threads_, make_interpreter_);
}

std::string describe_memory(const BytecodeLaunch& launch, const Workspace& workspace, uint32_t index) {
  const bytecode::Memory& memory = launch.kernel->program.memories[index];
  const char* space = memory.space == Space::Global ? "global" : memory.space == Space::Shared ? "shared" : "private";
  return format("{} memory m{} ({}[{}])", space, index, to_string(memory.element), workspace.memory(index).elements);
}

}  // namespace isorun::runtime
