#include "runtime/drivers/vm/interpreter.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace isorun::runtime {
namespace {

using bytecode::Instruction;
using bytecode::Opcode;
using bytecode::Register;

class VmInterpreter final : public GroupInterpreter {
 public:
  void begin(const BytecodeLaunch& launch) override {
    launch_ = &launch;
    workspace_.bind(launch);
    frame_ = workspace_.frame();
    execute(0, launch.kernel->program.entry);
  }

  void run(int64_t group) override {
    group_ = group;
    execute(launch_->kernel->program.entry, launch_->kernel->steps.size());
  }

 private:
  int64_t index(Register place) const {
    int64_t value = 0;
    std::memcpy(&value, frame_ + place, sizeof value);
    return value;
  }

  void set_index(Register place, int64_t value) { std::memcpy(frame_ + place, &value, sizeof value); }
  bool flag(Register place) const { return frame_[place] != std::byte{0}; }

  void execute(size_t first, size_t last) {
    const Step* const steps = launch_->kernel->steps.data();
    const Step* const end = steps + last;
    std::byte* const frame = frame_;
    for (const Step* next = steps + first; next != end;) {
      const Step& step = *next++;
      const Instruction& i = step.instruction;
      if (step.function != nullptr) {
        step.function(frame, i);
        continue;
      }
      bool jumps = false;
      switch (i.op) {
        case Opcode::Constant: bytecode::fill(frame + i.data, i.type, i.lanes, i.number); break;
        case Opcode::Argument: store_scalar(i.type, launch_->arguments[i.number], frame + i.data); break;
        case Opcode::GroupId: set_index(i.data, group_); break;
        case Opcode::ThreadId: set_index(i.data, 0); break;
        case Opcode::Load: access_run<true>(i); break;
        case Opcode::Store: access_run<false>(i); break;
        case Opcode::Gather: access_lanes<true>(i); break;
        case Opcode::Scatter: access_lanes<false>(i); break;
        case Opcode::Atomic: update(i); break;
        case Opcode::Jump: jumps = true; break;
        case Opcode::JumpIf: jumps = flag(i.a); break;
        case Opcode::JumpUnless: jumps = !flag(i.a); break;
        case Opcode::EnterLoop:
          set_index(i.data, 0);
          jumps = index(i.a) <= 0;
          break;
        case Opcode::NextLoop:
          set_index(i.data, sum(index(i.data), 1));
          jumps = index(i.data) < index(i.a);
          break;
        default: ISORUN_ASSERT(!needs_workgroups(i.op));
      }
      if (jumps) next = steps + i.number;
    }
  }

  static int64_t sum(uint64_t a, uint64_t b) { return static_cast<int64_t>(a + b); }

  [[noreturn, gnu::noinline]] void fail(const Instruction& access, int64_t position, size_t count) const {
    device_error("vm: kernel {}, group {}: an access of {} at position {} is outside {}", launch_->kernel->name, group_,
                 count, position, describe_memory(*launch_, workspace_, access.memory));
  }

  /// Moves `count` lanes from `lane` on.
  template <bool kLoads>
  [[gnu::always_inline]] void transfer(const Instruction& access, int64_t position, size_t lane, size_t count) {
    const BoundMemory& memory = workspace_.memory(access.memory);
    if (!memory.holds(position, count)) fail(access, position, count);
    std::byte* const lanes = frame_ + access.data + lane * memory.element_bytes;
    std::byte* const to = kLoads ? lanes : memory.at(position);
    const std::byte* const from = kLoads ? memory.at(position) : lanes;
    const size_t bytes = count * memory.element_bytes;
    // The commonest access, one f32, is worth saving a call.
    if (bytes == 4) {
      std::memcpy(to, from, 4);
    } else {
      std::memmove(to, from, bytes);
    }
  }

  void clear(const Instruction& load, size_t lane, size_t count) {
    const size_t size = workspace_.memory(load.memory).element_bytes;
    if (count > 0) std::memset(frame_ + load.data + lane * size, 0, count * size);
  }

  template <bool kLoads>
  [[gnu::always_inline]] void access_run(const Instruction& access) {
    const int64_t position = sum(index(access.a), index(access.b));
    if (access.mask_lanes == 0 || (access.mask_lanes == 1 && flag(access.c))) {
      transfer<kLoads>(access, position, 0, access.lanes);
    } else if (access.mask_lanes > 1) {
      access_masked_run<kLoads>(access, position);
    } else if (kLoads) {
      clear(access, 0, access.lanes);
    }
  }

  /// A mask nearly always has one stretch of true lanes, so it pays to move whole stretches.
  template <bool kLoads>
  [[gnu::noinline]] void access_masked_run(const Instruction& access, int64_t position) {
    const std::string_view mask(reinterpret_cast<const char*>(frame_ + access.c), access.lanes);
    for (size_t first = 0; first < mask.size();) {
      const size_t gap = std::min(mask.find('\0', first), mask.size());
      if (gap > first) transfer<kLoads>(access, sum(position, first), first, gap - first);
      if (gap == mask.size()) break;
      first = std::min(mask.find('\1', gap), mask.size());
      if (kLoads) clear(access, gap, first - gap);
    }
  }

  template <bool kLoads>
  [[gnu::noinline]] void access_lanes(const Instruction& access) {
    if (kLoads && access.mask_lanes > 0) clear(access, 0, access.lanes);
    for (uint32_t lane = 0; lane < access.lanes; ++lane) {
      if (access.mask_lanes > 0 && !flag(access.c + (access.mask_lanes > 1 ? lane : 0))) continue;
      transfer<kLoads>(access, index(access.a + lane * sizeof(int64_t)), lane, 1);
    }
  }

  void update(const Instruction& atomic) {
    const BoundMemory& memory = workspace_.memory(atomic.memory);
    const int64_t position = index(atomic.a);
    if (!memory.holds(position, 1)) fail(atomic, position, 1);
    const Bits value = load_scalar(atomic.type, frame_ + atomic.b);
    store_scalar(atomic.type, bytecode::apply_atomically(atomic.scalar, atomic.type, memory.at(position), value),
                 frame_ + atomic.data);
  }

  const BytecodeLaunch* launch_ = nullptr;
  Workspace workspace_;
  std::byte* frame_ = nullptr;
  int64_t group_ = 0;
};

}  // namespace

std::unique_ptr<GroupInterpreter> make_vm_interpreter() { return std::make_unique<VmInterpreter>(); }

}  // namespace isorun::runtime
