#include "runtime/drivers/sim/interpreter.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include <cmath>
#include "base/error.h"
#include "runtime/drivers/sim/matrix.h"
#include "runtime/drivers/sim/memory.h"
#include "runtime/drivers/sim/phase_barriers.h"
#include "runtime/drivers/sim/tensor_copy.h"
#include "runtime/drivers/sim/threads.h"
#include "runtime/drivers/sim/wgmma_unit.h"

namespace isorun::runtime {
namespace {

using bytecode::Instruction;
using bytecode::MatrixForm;
using bytecode::Opcode;
using bytecode::Register;
using Span = CheckedMemory::Span;

/// Sizes known at compile time save a call for each element.
void copy_element(std::byte* to, const std::byte* from, size_t size) {
  switch (size) {
    case 1: *to = *from; break;
    case 2: std::memcpy(to, from, 2); break;
    case 4: std::memcpy(to, from, 4); break;
    default: std::memcpy(to, from, 8);
  }
}

/// The threads of a group run in step. Each lane of a register holds that lane of every thread, side by side, so
/// arithmetic for the whole group is one call of the function that `vm` uses.
class SimInterpreter final : public Interpreter {
 public:
  explicit SimInterpreter(const Target& target) : target_(target), memory_(workspace_) {}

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
  Register offset(Register place, size_t size, int thread, size_t lane = 0) const {
    return static_cast<Register>(size_t{place} * width_ + (lane * width_ + thread) * size);
  }

  std::byte* at(Register place, size_t size, int thread, size_t lane = 0) const {
    return workspace_.frame() + offset(place, size, thread, lane);
  }

  template <typename T>
  T get(Register place, int thread, size_t lane = 0) const {
    T value;
    std::memcpy(&value, at(place, sizeof value, thread, lane), sizeof value);
    return value;
  }

  int64_t index(Register place, int thread, size_t lane = 0) const {
    return index_bytes_ == 4 ? get<int32_t>(place, thread, lane) : get<int64_t>(place, thread, lane);
  }

  void set_index(Register place, int thread, int64_t value) {
    copy_element(at(place, index_bytes_, thread), reinterpret_cast<const std::byte*>(&value), index_bytes_);
  }

  /// Wraps as the index type does.
  int64_t sum(uint64_t a, uint64_t b) const {
    return index_bytes_ == 4 ? static_cast<int32_t>(a + b) : static_cast<int64_t>(a + b);
  }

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
      case Opcode::MatrixLoad: return each_warp("a matrix_load", [&](int warp) { load_matrices(i, warp); });
      case Opcode::MatrixMultiply: return each_warp("a matrix_multiply", [&](int warp) { multiply_matrices(i, warp); });
      case Opcode::CooperativeLoad:
      case Opcode::CooperativeStore: return each_subgroup(i, [&](int first) { transfer_cooperatively(i, first); });
      case Opcode::CooperativeMultiply: return each_subgroup(i, [&](int first) { multiply_cooperatively(i, first); });
      case Opcode::WarpgroupMultiply: return warpgroup_multiply(i);
      case Opcode::NativeExp2:
      case Opcode::NativeMax: return native(i);
      case Opcode::WarpgroupWait: return warpgroup_wait(i);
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

  /// Fails unless the active threads are whole teams of `size`.
  void require_whole(int size, const char* operation, const char* team) const {
    for (const Threads::Run& run : threads_.active()) {
      if (run.first % size == 0 && run.count % size == 0) continue;
      const bool late_start = run.first % size != 0;
      const int absent = late_start ? run.first - 1 : run.first + run.count;
      memory_.fail(late_start ? run.first : absent - 1,
                   format("reaches {} that thread {} of its {} does not", operation, absent, team));
    }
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

  /// Calls `visit` with the first thread of each active team of `size`.
  void each_team(int size, const char* operation, const char* team, FunctionRef<void(int)> visit) const {
    require_whole(size, operation, team);
    for (const Threads::Run& run : threads_.active()) {
      for (int first = run.first; first < run.first + run.count; first += size) visit(first);
    }
  }

  void each_warp(const char* operation, FunctionRef<void(int)> visit) const {
    each_team(kWarpSize, operation, "warp", visit);
  }

  void each_subgroup(const Instruction& cooperation, FunctionRef<void(int)> visit) const {
    const MatrixForm form = MatrixForm::of(cooperation.number);
    if (int64_t{cooperation.lanes} * target_.subgroup_size != int64_t{form.rows} * form.columns) {
      memory_.fail(0, format("has a cooperative matrix that does not suit subgroups of {}", target_.subgroup_size));
    }
    each_team(target_.subgroup_size, "a cooperative matrix operation", "subgroup", visit);
  }

  /// Element `number` of a subgroup's cooperative matrix, of which each thread has `lanes`.
  std::byte* element_of(Register place, size_t size, int first, int lanes, int number) const {
    return at(place, size, first + number / lanes, number % lanes);
  }

  void transfer_cooperatively(const Instruction& access, int first) {
    const int64_t start = index(access.a, first);
    const int64_t pitch = index(access.b, first);
    for (int thread = first; thread < first + target_.subgroup_size; ++thread) {
      if (index(access.a, thread) == start && index(access.b, thread) == pitch) continue;
      memory_.fail(thread, format("places a cooperative matrix elsewhere than thread {} does", first));
    }
    const MatrixForm form = MatrixForm::of(access.number);
    const int size = byte_size(access.type);
    const auto lanes = static_cast<int>(access.lanes);
    const uint32_t length = form.by_columns ? form.rows : form.columns;
    staging_.resize(size_t{length} * size);
    for (int line = 0; line < (form.by_columns ? form.columns : form.rows); ++line) {
      const Span span{access.memory, first, sum(start, static_cast<uint64_t>(pitch) * line), length};
      memory_.check_alignment(span, 16 / size);
      const auto held = [&](size_t i) {
        const size_t number = form.by_columns ? i * form.columns + line : size_t{form.columns} * line + i;
        return element_of(access.data, size, first, lanes, static_cast<int>(number));
      };
      // Any thread may hold any element, so the line counts as accessed by two.
      const Span again{span.memory, first + (target_.subgroup_size > 1 ? 1 : 0), span.position, span.count};
      if (access.op == Opcode::CooperativeLoad) {
        memory_.access(Access::Read, span);
        const std::byte* const elements = memory_.access(Access::Read, again);
        for (size_t i = 0; i < length; ++i) copy_element(held(i), elements + i * size, size);
      } else {
        for (size_t i = 0; i < length; ++i) copy_element(&staging_[i * size], held(i), size);
        memory_.write(span, staging_.data());
        memory_.write(again, staging_.data());
      }
    }
  }

  /// A subgroup's cooperative matrix of `count` elements, in row-major order.
  std::vector<float> gather_matrix(Register place, DType type, int first, int count) const {
    std::vector<float> matrix(count);
    for (int i = 0; i < count; ++i) {
      matrix[i] = widen_factor(type, element_of(place, byte_size(type), first, count / target_.subgroup_size, i));
    }
    return matrix;
  }

  /// The result of a product is its third operand plus `sum`.
  void add_sum(const Instruction& multiply, int thread, size_t lane, float sum) {
    std::byte* const result = at(multiply.data, 4, thread, lane);
    std::memmove(result, at(multiply.c, 4, thread, lane), 4);
    accumulate(accumulator_for(multiply.operand_type), sum, result);
  }

  void multiply_cooperatively(const Instruction& multiply, int first) {
    const auto [rows, columns, k, by_columns] = MatrixForm::of(multiply.number);
    std::vector<float> sums(size_t{rows} * columns);
    add_product(gather_matrix(multiply.a, multiply.operand_type, first, rows * k),
                gather_matrix(multiply.b, multiply.operand_type, first, k * columns), k, sums);
    for (int i = 0; i < rows * columns; ++i) {
      const auto lanes = static_cast<int>(multiply.lanes);
      add_sum(multiply, first + i / lanes, i % lanes, sums[i]);
    }
  }

  void load_matrices(const Instruction& load, int warp) {
    const uint32_t size = byte_size(load.type);
    std::array<const std::byte*, kWarpSize> rows{};
    for (uint32_t row = 0; row < load.lanes * size * 2; ++row) {
      const int thread = warp + static_cast<int>(row);
      const Span span{load.memory, thread, index(load.a, thread), 16 / size};
      memory_.check_alignment(span, span.count);
      rows[row] = memory_.access(Access::Read, span);
      // A row goes to several threads, so even its writer must have passed a barrier.
      memory_.access(Access::Read, {span.memory, thread ^ 1, span.position, span.count});
    }
    for (uint32_t lane = 0; lane < load.lanes; ++lane) {
      for (int thread = 0; thread < kWarpSize; ++thread) {
        const MatrixSource source = matrix_source(thread, static_cast<int>(lane * size / 2), load.number == 1);
        copy_element(at(load.data, size, warp + thread, lane),
                     rows[source.row_thread] + ptrdiff_t{2} * source.column + lane * size % 2, size);
      }
    }
  }

  /// Of bytes, it takes number `half` of each pair.
  template <int kLanes>
  Fragments<kLanes> widen(Register place, DType type, int warp, int half) const {
    Fragments<kLanes> fragments;
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int thread = 0; thread < kWarpSize; ++thread) {
        fragments[lane][thread] =
            widen_factor(type, at(place, byte_size(type), warp + thread, is_byte(type) ? 2 * lane + half : lane));
      }
    }
    return fragments;
  }

  void multiply_matrices(const Instruction& multiply, int warp) {
    const DType type = multiply.operand_type;
    Fragments<4> sums = {};
    for (int half = 0; half < (is_byte(type) ? 2 : 1); ++half) {
      multiply_fragments(widen<8>(multiply.a, type, warp, half),
                         widen<4>(multiply.b, is_byte(type) ? DType::I8 : type, warp, half), sums);
    }
    for (int i = 0; i < 4 * kWarpSize; ++i)
      add_sum(multiply, warp + i % kWarpSize, i / kWarpSize, sums[i / kWarpSize][i % kWarpSize]);
  }

  void each_warpgroup(FunctionRef<void(int)> visit) const {
    each_team(kWarpgroupThreads, "a warpgroup operation", "warpgroup", visit);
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

  void warpgroup_multiply(const Instruction& multiply) {
    const auto form = bytecode::WarpgroupForm::of(multiply.number);
    const auto starts_of = [&](int thread) {
      return std::array{form.has_first_in_registers ? 0 : index(multiply.a, thread), index(multiply.b, thread)};
    };
    each_warpgroup([&](int team) {
      std::vector<uint16_t> fragments(form.has_first_in_registers ? kWarpgroupThreads * form.k_bytes / 4 : 0);
      for (size_t i = 0; i < fragments.size(); ++i) {
        std::memcpy(&fragments[i],
                    at(multiply.a, 2, team + static_cast<int>(i % kWarpgroupThreads), i / kWarpgroupThreads), 2);
      }
      for (int thread = team; thread < team + kWarpgroupThreads; ++thread) {
        if (starts_of(thread) != starts_of(team))
          memory_.fail(thread, "gives a warpgroup_multiply other positions than its warpgroup does");
      }
      const std::vector<float> sums = wgmma_.multiply(
          team, {multiply.memory, starts_of(team), multiply.operand_type, form, fragments}, multiply.lanes);
      for (size_t i = 0; i < sums.size(); ++i)
        add_sum(multiply, team + static_cast<int>(i % kWarpgroupThreads), i / kWarpgroupThreads, sums[i]);
    });
  }

  void warpgroup_wait(const Instruction& wait) {
    const size_t size = byte_size(wait.type);
    each_warpgroup([&](int team) {
      wgmma_.wait(team, wait.number);
      for (size_t lane = 0; lane < wait.lanes; ++lane)
        std::memmove(at(wait.data, size, team, lane), at(wait.a, size, team, lane), kWarpgroupThreads * size);
    });
  }

  const Target& target_;
  const BytecodeLaunch* launch_ = nullptr;
  /// Threads in a group.
  uint32_t width_ = 1;
  size_t index_bytes_ = 4;
  int64_t group_ = 0;
  Workspace workspace_;
  CheckedMemory memory_;
  PhaseBarriers barriers_{memory_};
  WgmmaUnit wgmma_{memory_, barriers_};
  Threads threads_;
  /// By thread.
  std::vector<int64_t> iterations_;
  /// One thread's lanes, end to end.
  std::vector<std::byte> staging_;
};

}  // namespace

std::unique_ptr<Interpreter> make_sim_interpreter(const Target& target) {
  return std::make_unique<SimInterpreter>(target);
}

}  // namespace isorun::runtime
