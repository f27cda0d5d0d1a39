#include "runtime/drivers/sim/interpreter.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "runtime/drivers/sim/matrix_operations.h"
#include "runtime/drivers/sim/tensor_copy.h"

namespace isorun::runtime {
namespace {

using bytecode::Opcode;

class SimInterpreter final : public GroupInterpreter, MatrixOperations {
 public:
  explicit SimInterpreter(const Target& target) : MatrixOperations(target) {}

  void begin(const BytecodeLaunch& launch) override {
    const bytecode::Program& program = launch.kernel->program;
    launch_ = &launch;
    width_ = program.threads;
    index_bytes_ = byte_size(program.index_type);
    workspace_.bind(launch, !target_.has(feature::kSmallInts));
    memory_.begin(launch);
    execute(0, program.entry);
  }

  void run(int64_t group) override {
    group_ = group;
    memory_.start_group(group);
    iterations_.assign(width_, 0);
    wgmma_.start_group(width_);
    barriers_.start_group(width_);
    execute(launch_->kernel->program.entry, launch_->kernel->steps.size());
  }

 private:
  bool enabled(const Instruction& access, int thread, size_t lane = 0) const {
    return access.mask_lanes == 0 || get<uint8_t>(access.c, thread, access.mask_lanes > 1 ? lane : 0) != 0;
  }

  void execute(size_t first, size_t last) {
    threads_.start(static_cast<int>(width_), first);
    while (threads_.place() != last) {
      const Instruction& instruction = launch_->kernel->steps[threads_.place()].instruction;
      if (is_jump(instruction.op)) {
        threads_.jump(instruction.number, [&](int thread) { return jumps(instruction, thread); });
      } else if (instruction.op == Opcode::PhaseWait) {
        if (!threads_.block([&](int thread) { return must_wait(instruction, thread); })) break;
      } else {
        perform(instruction);
        const bool may_end_phase = instruction.op == Opcode::PhaseArrive || instruction.op == Opcode::TensorCopy;
        may_end_phase ? threads_.advance_and_wake() : threads_.advance();
      }
    }
    require_none_blocked();
  }

  void require_none_blocked() const {
    if (const int thread = threads_.first_blocked(); thread >= 0)
      memory_.fail(thread, "waits for a phase that never ends");
  }

  /// Reading the barrier's element finds one that is out of bounds, or whose PhaseInit no Barrier has followed.
  Span barrier_at(uint32_t memory, Register position, int thread) {
    const Span barrier{memory, thread, index(position, thread)};
    memory_.access(Access::Read, barrier);
    return barrier;
  }

  bool must_wait(const Instruction& wait, int thread) {
    return !barriers_.passes(barrier_at(wait.memory, wait.a, thread), index(wait.b, thread));
  }

  void initialize_barrier(const Instruction& init, int thread) {
    const Span barrier{init.memory, thread, index(init.a, thread)};
    memory_.access(Access::Write, barrier);
    barriers_.initialize(barrier, init.number);
  }

  void copy_tensor(const Instruction& copy, int thread) {
    const auto [number, barriers] = bytecode::BoxSource::of(copy.number);
    const BytecodeKernel& kernel = *launch_->kernel;
    const std::vector<bytecode::Memory>& memories = kernel.program.memories;
    if (number >= kernel.tensor_maps.size()) memory_.fail(thread, "has no such tensor map");
    const TensorMap& map = kernel.tensor_maps[number];
    uint32_t source = 0;
    for (int passed = 0; memories[source].space != bytecode::Space::Global || passed++ < map.buffer;) ++source;
    const auto has_size = [&](uint32_t memory) { return byte_size(memories[memory].element) == map.element_bytes; };
    if (copy.lanes != map.coordinate_count() || !has_size(source) || !has_size(copy.memory) ||
        map.box_elements() > UINT32_MAX)
      memory_.fail(thread, "has a tensor copy that does not match its map");

    std::vector<int64_t> coordinates(copy.lanes);
    for (size_t lane = 0; lane < coordinates.size(); ++lane) coordinates[lane] = index(copy.c, thread, lane);
    const Span tile{copy.memory, thread, index(copy.a, thread), static_cast<uint32_t>(map.box_elements())};
    memory_.check_alignment(tile, int64_t{8} * map.box[0]);
    copy_box(map, map.tensor_of(launch_->arguments), coordinates, memory_, source, thread,
             memory_.address(Access::Write, tile));
    barriers_.copy(tile, map.box_elements() * map.element_bytes, barrier_at(barriers, copy.b, thread));
  }

  bool jumps(const Instruction& jump, int thread) {
    const bool ends_iteration = jump.number <= static_cast<int64_t>(threads_.place());
    if (ends_iteration && target_.loop_budget > 0 && ++iterations_[thread] > target_.loop_budget) {
      memory_.fail(thread, format("runs more than the target's {} loop iterations", target_.loop_budget));
    }
    if (jump.op == Opcode::Jump) return true;
    if (jump.op == Opcode::JumpIf || jump.op == Opcode::JumpUnless) {
      return (get<uint8_t>(jump.a, thread) != 0) == (jump.op == Opcode::JumpIf);
    }
    const int64_t counter = jump.op == Opcode::EnterLoop ? 0 : sum(index(jump.data, thread), 1);
    set_index(jump.data, thread, counter);
    return (counter < index(jump.a, thread)) == (jump.op == Opcode::NextLoop);
  }

  void perform(const Instruction& i) {
    switch (i.op) {
      case Opcode::Constant: return fill(i, i.lanes, i.number);
      case Opcode::Argument:
        // A second lane is the high word of a 64-bit argument.
        fill(i, i.lanes, launch_->arguments[i.number] >> 32);
        return fill(i, 1, launch_->arguments[i.number]);
      case Opcode::GroupId: return threads_.each_active([&](int thread) { set_index(i.data, thread, group_); });
      case Opcode::ThreadId: return threads_.each_active([&](int thread) { set_index(i.data, thread, thread); });
      case Opcode::Lanewise:
      case Opcode::Broadcast: return compute(i);
      case Opcode::Load:
      case Opcode::Store:
      case Opcode::Gather:
      case Opcode::Scatter: return transfer(i);
      case Opcode::Atomic: return threads_.each_active([&](int thread) { update(i, thread); });
      case Opcode::PhaseInit: return threads_.each_active([&](int thread) { initialize_barrier(i, thread); });
      case Opcode::PhaseArrive:
        return threads_.each_active(
            [&](int thread) { barriers_.arrive(barrier_at(i.memory, i.a, thread), i.lanes, i.number); });
      case Opcode::TensorCopy: return threads_.each_active([&](int thread) { copy_tensor(i, thread); });
      case Opcode::Barrier:
        require_none_blocked();
        require_whole(static_cast<int>(width_), "a barrier", "group");
        return memory_.pass_barrier();
      case Opcode::ShuffleXor: return shuffle(i);
      case Opcode::AsyncCopy: return threads_.each_active([&](int thread) { start_copy(i, thread); });
      case Opcode::AsyncCommit: return threads_.each_active([&](int thread) { memory_.commit_copies(thread); });
      case Opcode::AsyncWait:
        return threads_.each_active([&](int thread) { memory_.wait_for_copies(thread, i.number); });
      case Opcode::MatrixLoad:
      case Opcode::MatrixMultiply:
      case Opcode::CooperativeLoad:
      case Opcode::CooperativeStore:
      case Opcode::CooperativeMultiply:
      case Opcode::WarpgroupMultiply:
      case Opcode::WarpgroupWait: return perform_on_matrices(i);
      case Opcode::NativeExp2:
      case Opcode::NativeMax: return native(i);
      case Opcode::HalvesMulAdd: return halves_mul_add(i);
      case Opcode::GridWait: return threads_.each_active([&](int thread) { memory_.pass_grid_wait(thread); });
      default: ISORUN_ASSERT(!is_jump(i.op));
    }
  }

  void fill(const Instruction& instruction, uint32_t lanes, Bits bits) {
    const size_t size = byte_size(instruction.type);
    for (uint32_t lane = 0; lane < lanes; ++lane) {
      for (const Threads::Run& run : threads_.active()) {
        bytecode::fill(at(instruction.data, size, run.first, lane), instruction.type, run.count, bits);
      }
    }
  }

  void compute(const Instruction& instruction) {
    // A broadcast operand has a lane for each thread, so across the threads every operation is lanewise.
    Instruction across = instruction;
    across.op = Opcode::Lanewise;
    const bytecode::LaneFunction function = lane_function(across);
    const size_t result_size = byte_size(instruction.type);
    const size_t size = byte_size(instruction.operand_type);
    const size_t first_size = instruction.scalar == ScalarOp::Select ? 1 : size;
    const bool broadcasts = instruction.op == Opcode::Broadcast;
    const uint32_t lanes_at_once = threads_.all_active() && !broadcasts ? instruction.lanes : 1;
    for (uint32_t lane = 0; lane < instruction.lanes; lane += lanes_at_once) {
      for (const Threads::Run& run : threads_.active()) {
        across.data = offset(instruction.data, result_size, run.first, lane);
        across.a = offset(instruction.a, first_size, run.first, broadcasts ? 0 : lane);
        across.b = offset(instruction.b, size, run.first, lane);
        across.c = offset(instruction.c, size, run.first, lane);
        across.lanes = run.count * lanes_at_once;
        function(workspace_.frame(), across);
      }
    }
  }

  void transfer(const Instruction& access) {
    const bool loads = access.op == Opcode::Load || access.op == Opcode::Gather;
    const bool consecutive = access.op == Opcode::Load || access.op == Opcode::Store;
    const uint32_t lanes_at_once = consecutive && access.mask_lanes <= 1 ? access.lanes : 1;
    const size_t size = byte_size(access.type);
    staging_.resize(lanes_at_once * size);
    threads_.each_active([&](int thread) {
      const int64_t start = consecutive ? sum(index(access.a, thread), index(access.b, thread)) : 0;
      for (uint32_t lane = 0; lane < access.lanes; lane += lanes_at_once) {
        const Span span{access.memory, thread, consecutive ? sum(start, lane) : index(access.a, thread, lane),
                        lanes_at_once};
        const bool touches = enabled(access, thread, lane);
        if (touches && consecutive)
          memory_.check_alignment({access.memory, thread, start, access.lanes}, access.number);
        if (loads) {
          load(span, touches, at(access.data, size, thread, lane), size);
        } else if (touches) {
          store(span, at(access.data, size, thread, lane), size);
        }
      }
    });
  }

  void load(const Span& span, bool touches, std::byte* lanes, size_t size) {
    static constexpr std::byte kZero[8] = {};
    const std::byte* const elements = touches ? memory_.access(Access::Read, span) : nullptr;
    for (size_t i = 0; i < span.count; ++i)
      copy_element(lanes + i * width_ * size, touches ? elements + i * size : kZero, size);
  }

  void store(const Span& span, const std::byte* lanes, size_t size) {
    for (size_t i = 0; i < span.count; ++i) copy_element(&staging_[i * size], lanes + i * width_ * size, size);
    memory_.write(span, staging_.data());
  }

  void update(const Instruction& atomic, int thread) {
    std::byte* const element = memory_.access(Access::Atomic, {atomic.memory, thread, index(atomic.a, thread)});
    const Bits value = load_scalar(atomic.type, at(atomic.b, 4, thread));
    store_scalar(atomic.type, bytecode::apply_atomically(atomic.scalar, atomic.type, element, value),
                 at(atomic.data, 4, thread));
  }

  void start_copy(const Instruction& copy, int thread) {
    static constexpr std::byte kZeros[16] = {};
    const Span to{copy.memory, thread, index(copy.a, thread), copy.lanes};
    const Span from{static_cast<uint32_t>(copy.number), thread, index(copy.b, thread), copy.lanes};
    const bool reads = enabled(copy, thread);
    memory_.check_alignment(to, copy.lanes);
    if (reads) memory_.check_alignment(from, copy.lanes);
    memory_.start_copy(to, reads ? memory_.access(Access::Read, from) : kZeros);
  }

  void shuffle(const Instruction& shuffle) {
    const int subgroup = std::clamp<int>(target_.subgroup_size, 1, static_cast<int>(width_));
    require_whole(subgroup, "a shuffle", "subgroup");
    const size_t size = byte_size(shuffle.type);
    threads_.each_active([&](int thread) {
      const int64_t partner = thread ^ shuffle.number;
      if (partner / subgroup != thread / subgroup)
        memory_.fail(thread, format("shuffles with thread {}, outside its subgroup", partner));
      copy_element(at(shuffle.data, size, thread), at(shuffle.a, size, static_cast<int>(partner)), size);
    });
  }

  void native(const Instruction& call) {
    threads_.each_active([&](int thread) {
      for (uint32_t lane = 0; lane < call.lanes; ++lane) {
        const auto operand = [&](Register from) {
          return static_cast<float>(to_double(DType::F32, load_scalar(DType::F32, at(from, 4, thread, lane))));
        };
        const float x = operand(call.a);
        const float result = call.op == Opcode::NativeMax ? std::fmax(x, operand(call.b)) : x < -126 ? 0 : std::exp2(x);
        std::memcpy(at(call.data, 4, thread, lane), &result, sizeof result);
      }
    });
  }

  void halves_mul_add(const Instruction& call) {
    threads_.each_active([&](int thread) {
      std::array<Bits, 2> results{};
      for (uint32_t lane = 0; lane < results.size(); ++lane) {
        const auto half = [&](Register from, DType type) {
          return to_double(DType::F16, type == DType::F16
                                           ? load_scalar(type, at(from, 2, thread, lane))
                                           : load_scalar(type, at(from, 4, thread)) >> 16 * lane & 0xffff);
        };
        results[lane] = from_double(
            DType::F16, half(call.a, call.operand_type) * half(call.b, DType::U32) + half(call.c, DType::U32));
      }
      for (uint32_t lane = 0; lane < results.size(); ++lane)
        store_scalar(DType::F16, results[lane], at(call.data, 2, thread, lane));
    });
  }

  const BytecodeLaunch* launch_ = nullptr;
  int64_t group_ = 0;
  /// By thread.
  std::vector<int64_t> iterations_;
};

}  // namespace

std::unique_ptr<GroupInterpreter> make_sim_interpreter(const Target& target) {
  return std::make_unique<SimInterpreter>(target);
}

}  // namespace isorun::runtime
