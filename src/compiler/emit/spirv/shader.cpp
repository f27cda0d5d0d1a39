#include "compiler/emit/spirv/shader.h"

#include <spirv/unified1/GLSL.std.450.h>
#include <algorithm>

#include "base/error.h"
#include "compiler/emit/spirv/fragments.h"
#include "format/target/spirv_abi.h"

namespace isorun::compiler::emit::spirv {
namespace {

namespace abi = spirv_abi;
using kernel::Block;
using kernel::Instruction;
using kernel::Op;
using kernel::Value;
using kernel::Values;

/// Whether `lanes` of `element` are narrower than words and fill some exactly. They then stay in those words where they
/// are only chosen or carried on.
bool travels_packed(DType element, int lanes) {
  return element != DType::Bool && byte_size(element) < 4 && lanes * byte_size(element) % 4 == 0;
}

spv::Op atomic_opcode(ScalarOp op, DType type) {
  switch (op) {
    case ScalarOp::Add: return spv::OpAtomicIAdd;
    case ScalarOp::Min: return is_signed(type) ? spv::OpAtomicSMin : spv::OpAtomicUMin;
    case ScalarOp::Max: return is_signed(type) ? spv::OpAtomicSMax : spv::OpAtomicUMax;
    case ScalarOp::And: return spv::OpAtomicAnd;
    case ScalarOp::Or: return spv::OpAtomicOr;
    default: internal_error("{} is not an atomic operation", to_string(op));
  }
}

/// Each value of the kernel becomes one SPIR-V scalar for each lane, or one cooperative matrix. Vectors appear only in
/// memory accesses.
class ShaderWriter {
 public:
  ShaderWriter(const kernel::Kernel& kernel, const Target& target)
      : kernel_(kernel),
        target_(target),
        out_(std::ranges::any_of(kernel.types, &kernel::Type::is_matrix) ||
             has_operation(kernel.body, Op::MatrixMultiply)),
        parameters_(out_, kernel, target.has(abi::kDeviceAddress)),
        math_(out_, parameters_.zero(), target.has(abi::float_control(abi::kKeepSpecials, 32))),
        packer_(math_),
        matrices_(out_, math_),
        uses_(find_memory_use(kernel)),
        storage_(declare_storage(out_, math_, packer_, parameters_, kernel, uses_, target)),
        lanes_(kernel.types.size()) {}

  Words run() {
    ISORUN_ASSERT(kernel_.index_type == DType::I32);
    out_.execution_mode(spv::ExecutionModeLocalSize, {static_cast<uint32_t>(kernel_.threads), 1, 1});
    float_control(abi::kKeepSpecials, spv::CapabilitySignedZeroInfNanPreserve,
                  spv::ExecutionModeSignedZeroInfNanPreserve);
    float_control(abi::kKeepSubnormals, spv::CapabilityDenormPreserve, spv::ExecutionModeDenormPreserve);
    float_control(abi::kRoundEven, spv::CapabilityRoundingModeRTE, spv::ExecutionModeRoundingModeRTE);
    write_block(kernel_.body, {});
    return out_.finish();
  }

 private:
  /// Consecutive lanes of a load or store that are one access.
  struct Run {
    Id position;
    Id mask;
    int first;
    int count;
  };

  void float_control(std::string_view control, spv::Capability capability, spv::ExecutionMode mode) {
    for (const int width : {16, 32, 64}) {
      if (!target_.has(abi::float_control(control, width))) continue;
      out_.require(capability, "SPV_KHR_float_controls");
      out_.execution_mode(mode, {static_cast<uint32_t>(width)});
    }
  }

  DType element(Value value) const { return kernel_.type(value).element; }
  Id lane(Value value, int number) const { return lanes_[value.id][lanes_[value.id].size() == 1 ? 0 : number]; }

  /// The lanes of `values` end to end.
  Words flatten(const Values& values) const {
    Words ids;
    for (const Value value : values) ids.insert(ids.end(), lanes_[value.id].begin(), lanes_[value.id].end());
    return ids;
  }

  /// The type of the parts in which a value crosses between blocks, and their number.
  std::pair<Id, int> carried_parts(const kernel::Type& type) {
    if (type.is_matrix()) return {matrices_.type(type), 1};
    if (is_packed(type)) return {out_.word_type(), type.lanes * byte_size(type.element) / 4};
    return {out_.type(type.element), type.lanes};
  }

  static bool is_packed(const kernel::Type& type) {
    return !type.is_matrix() && travels_packed(type.element, type.lanes);
  }

  Words carried_types(const Values& values) {
    Words types;
    for (const Value value : values) {
      const auto [type, count] = carried_parts(kernel_.type(value));
      types.insert(types.end(), count, type);
    }
    return types;
  }

  /// The parts of `values` end to end.
  Words carry(const Values& values) {
    Words ids;
    for (const Value value : values) {
      const Words& lanes = lanes_[value.id];
      const Words parts = is_packed(kernel_.type(value)) ? packer_.pack(element(value), lanes) : lanes;
      ids.insert(ids.end(), parts.begin(), parts.end());
    }
    return ids;
  }

  /// The reverse of `carry`.
  void bind(const Values& values, const Words& ids) {
    auto next = ids.begin();
    for (const Value value : values) {
      const Words parts(next, next + carried_parts(kernel_.type(value)).second);
      lanes_[value.id] = is_packed(kernel_.type(value)) ? packer_.unpack(element(value), parts) : parts;
      next += std::ssize(parts);
    }
  }

  Words write_block(const Block& block, const Words& parameters) {
    bind(block.parameters, parameters);
    for (const Instruction& instruction : block.instructions) {
      const Words ids = write(instruction);
      if (!instruction.blocks.empty()) {
        bind(instruction.results, ids);
      } else if (!instruction.results.empty()) {
        lanes_[instruction.results[0].id] = ids;
      }
    }
    return carry(block.yields);
  }

  /// Gives the lanes of the result, or for control flow the parts of all results.
  Words write(const Instruction& instruction) {
    const Values& operands = instruction.operands;
    const kernel::Type type = instruction.results.empty() ? kernel::Type{} : kernel_.type(instruction.results[0]);
    switch (instruction.op) {
      case Op::Constant: return constant(type, instruction.get<kernel::Literal>().bits);
      case Op::Argument: return argument(instruction.get<kernel::ArgumentNumber>().number, type);
      case Op::GroupId: return {add(parameters_.first_group(), out_.built_in(spv::BuiltInWorkgroupId, 3))};
      case Op::ThreadId: return {thread_id()};
      case Op::HiddenZero: return {parameters_.zero()};
      case Op::Scalar: return scalar(instruction, type);
      case Op::Native: return native(instruction, type);
      case Op::Splat: return Words(type.lanes, lane(operands[0], 0));
      case Op::Build: return flatten(operands);
      case Op::Extract: {
        const auto first = lanes_[operands[0].id].begin() + instruction.get<kernel::FirstLane>().lane;
        return Words(first, first + type.lanes);
      }
      case Op::Load: return load(instruction, type);
      case Op::Store: store(instruction); return {};
      case Op::Prefetch: return {};
      case Op::Atomic: return {atomic(instruction)};
      case Op::For: return counted_loop(instruction);
      case Op::Repeat: return repeat(instruction);
      case Op::If: return branch(instruction);
      case Op::Barrier: barrier(); return {};
      case Op::ShuffleXor: return shuffle(instruction, type.element);
      case Op::DotProduct: return {dot_product(operands)};
      case Op::CooperativeLoad: return {matrices_.load(type, matrix_place(instruction))};
      case Op::CooperativeStore:
        matrices_.store(kernel_.type(operands[2]), matrix_place(instruction), lane(operands[2], 0));
        return {};
      case Op::CooperativeMultiply: return {matrices_.multiply(type, flatten(operands))};
      case Op::MatrixLoad: return fragments_.load(matrix_place(instruction, 1));
      case Op::MatrixMultiply:
        return fragments_.multiply(flatten({operands[0]}), flatten({operands[1]}), flatten({operands[2]}));
      default: internal_error("kernel {}: SPIR-V has no {}", kernel_.name, to_string(instruction.op));
    }
  }

  Words constant(const kernel::Type& type, Bits bits) {
    return type.is_matrix() ? Words{matrices_.constant(type, bits)}
                            : Words(type.lanes, out_.constant(type.element, bits));
  }

  CooperativeMatrices::Place matrix_place(const Instruction& access, size_t first = 0) const {
    return {*storage_[access.memory], lane(access.operands.at(first), 0), lane(access.operands.at(first + 1), 0),
            access.get<kernel::Orientation>().is_transposed};
  }

  Id dot_product(const kernel::Values& operands) {
    out_.require(spv::CapabilityDotProductKHR, "SPV_KHR_integer_dot_product");
    out_.require(spv::CapabilityDotProductInput4x8BitPackedKHR);
    const auto word = [&](kernel::Value bytes) { return packer_.pack(DType::I8, flatten({bytes}))[0]; };
    const Id sum = out_.op(spv::OpSDotKHR, out_.type(DType::I32),
                           {word(operands[0]), word(operands[1]), spv::PackedVectorFormatPackedVectorFormat4x8BitKHR});
    return add(sum, lane(operands[2], 0));
  }

  Id add(Id a, Id b) { return math_.apply(ScalarOp::Add, DType::I32, DType::I32, {a, b}); }

  Words argument(int number, kernel::Type type) {
    const Words words = parameters_.scalar(number);
    return type.lanes == 2 ? words : Words{math_.from_words(type.element, words)};
  }

  Id thread_id() {
    const bool uses_subgroups = out_.cooperates() || has_operation(kernel_.body, Op::ShuffleXor);
    if (!uses_subgroups || kernel_.threads % target_.subgroup_size != 0) {
      return out_.built_in(spv::BuiltInLocalInvocationId, 3);
    }
    // Vulkan does not say which invocations make up a subgroup, so threads are numbered by their place in one.
    out_.require(spv::CapabilityGroupNonUniform);
    const Id first = math_.with_number(ScalarOp::Mul, out_.built_in(spv::BuiltInSubgroupId, 1), target_.subgroup_size);
    return add(first, out_.built_in(spv::BuiltInSubgroupLocalInvocationId, 1));
  }

  Words scalar(const Instruction& instruction, kernel::Type type) {
    const DType operand_type = element(instruction.operands.back());
    Words results;
    Words previous;
    for (int i = 0; i < type.lanes; ++i) {
      Words operands;
      for (const Value operand : instruction.operands) operands.push_back(lane(operand, i));
      // Splats stay splats, so that a mask made from them still allows wide accesses.
      results.push_back(operands == previous ? results.back()
                                             : math_.apply(instruction.scalar, type.element, operand_type, operands));
      previous = std::move(operands);
    }
    return results;
  }

  Words native(const Instruction& instruction, kernel::Type type) {
    using enum kernel::NativeFunction::Kind;
    const auto kind = instruction.get<kernel::NativeFunction>().kind;
    const Values& given = instruction.operands;
    if (kind == HalvesMulAdd)
      return fragments_.mul_add_halves({flatten({given[0]}), flatten({given[1]}), flatten({given[2]})});
    Words results;
    for (int i = 0; i < type.lanes; ++i) {
      Words operands;
      for (const Value operand : given) operands.push_back(lane(operand, i));
      results.push_back(kind == Divide ? math_.apply(ScalarOp::Div, DType::F32, DType::F32, operands)
                                       : out_.extended(kind == Max ? GLSLstd450NMax : GLSLstd450Exp2,
                                                       out_.type(DType::F32), operands));
    }
    return results;
  }

  /// `mask_place` is where the instruction's operands have a mask, if they do.
  std::vector<Run> runs_of(const Instruction& instruction, int lanes, size_t mask_place) {
    const Value position = instruction.operands[0];
    const bool consecutive = kernel_.type(position).lanes == 1;
    const Id always = out_.constant(DType::Bool, 1);
    const auto mask = [&](int i) {
      return mask_place < instruction.operands.size() ? lane(instruction.operands[mask_place], i) : always;
    };
    const auto is_one_access = [&](int first, int count) {
      if (count > instruction.get<kernel::Alignment>().elements || first % count != 0 || first + count > lanes)
        return false;
      for (int i = 1; i < count; ++i) {
        if (mask(first + i) != mask(first)) return false;
      }
      return storage_[instruction.memory]->has_access_of(count);
    };

    std::vector<Run> runs;
    for (int first = 0; first < lanes; first += runs.back().count) {
      int count = consecutive ? 16 : 1;
      while (count > 1 && !is_one_access(first, count)) count /= 2;
      const Id start = consecutive ? math_.with_number(ScalarOp::Add, lane(position, 0), first) : lane(position, first);
      runs.push_back({start, mask(first), first, count});
    }
    return runs;
  }

  Words load(const Instruction& instruction, kernel::Type type) {
    Words values;
    for (const Run& run : runs_of(instruction, type.lanes, 1)) {
      const Words part = load_run(instruction.memory, run);
      values.insert(values.end(), part.begin(), part.end());
    }
    return values;
  }

  Words load_run(int number, const Run& run) {
    const kernel::Memory& memory = kernel_.memories[number];
    Storage& storage = *storage_[number];
    const kernel::Type type{memory.element, run.count};
    if (const auto known = out_.constant_value(DType::Bool, run.mask)) {
      return *known != 0 ? storage.read(run.position, run.count) : constant(type, 0);
    }
    const bool packed = is_packed(type);
    const DType part_type = packed ? DType::U32 : memory.element;
    const Words zeros = constant({part_type, carried_parts(type).second}, 0);
    const auto read = [&](Id position) {
      const Words values = storage.read(position, run.count);
      return packed ? packer_.pack(memory.element, values) : values;
    };
    Words parts;
    if (memory.space != kernel::Space::Global || memory.written) {
      parts = out_.branch(
          run.mask, Words(zeros.size(), out_.type(part_type)), [&] { return read(run.position); },
          [&]() -> Words { return zeros; });
    } else {
      // The driver makes the start of every buffer readable, and loads that need no branch can be issued together.
      parts = read(math_.select(DType::I32, run.mask, run.position, out_.word(0)));
      for (Id& part : parts) part = math_.select(part_type, run.mask, part, zeros[0]);
    }
    return packed ? packer_.unpack(memory.element, parts) : parts;
  }

  void store(const Instruction& instruction) {
    const Words& values = lanes_[instruction.operands[1].id];
    const std::vector<Run> runs = runs_of(instruction, static_cast<int>(values.size()), 2);
    for (auto first = runs.begin(); first != runs.end();) {
      const auto last = std::find_if(first, runs.end(), [&](const Run& run) { return run.mask != first->mask; });
      const auto write_runs = [&] {
        for (auto run = first; run != last; ++run) {
          const auto start = values.begin() + run->first;
          storage_[instruction.memory]->write(run->position, Words(start, start + run->count));
        }
        return Words{};
      };
      const auto known = out_.constant_value(DType::Bool, first->mask);
      if (!known) out_.branch(first->mask, {}, write_runs, [] { return Words{}; });
      if (known == 1) write_runs();
      first = last;
    }
  }

  /// The semantics of a fence that passes on earlier stores, and receives those of others.
  uint32_t exchange() const {
    const uint32_t flushes = spv::MemorySemanticsMakeAvailableMask | spv::MemorySemanticsMakeVisibleMask;
    return spv::MemorySemanticsAcquireReleaseMask | (out_.cooperates() ? flushes : 0);
  }

  Id atomic(const Instruction& instruction) {
    const auto fence = [&] {
      if (!instruction.get<kernel::Ordering>().is_ordered) return;
      const uint32_t semantics = exchange() | spv::MemorySemanticsUniformMemoryMask;
      out_.statement(spv::OpMemoryBarrier, {out_.word(spv::ScopeDevice), out_.word(semantics)});
    };
    const Value value = instruction.operands[1];
    fence();
    const Id old = storage_[instruction.memory]->update(atomic_opcode(instruction.scalar, element(value)),
                                                        lane(instruction.operands[0], 0), lane(value, 0));
    fence();
    return old;
  }

  void barrier() {
    uint32_t semantics = exchange() | spv::MemorySemanticsWorkgroupMemoryMask;
    if (std::ranges::any_of(uses_, &MemoryUse::coherent)) semantics |= spv::MemorySemanticsUniformMemoryMask;
    const Id group = out_.word(spv::ScopeWorkgroup);
    out_.statement(spv::OpControlBarrier, {group, group, out_.word(semantics)});
  }

  Words shuffle(const Instruction& instruction, DType type) {
    out_.require(spv::CapabilityGroupNonUniform);
    out_.require(spv::CapabilityGroupNonUniformShuffle);
    const Id distance = out_.word(static_cast<uint32_t>(instruction.get<kernel::XorDistance>().threads));
    Words results;
    for (const Id value : flatten(instruction.operands)) {
      // Types other than 32-bit ones would need a further device feature.
      Words words = math_.to_words(type, value);
      for (Id& word : words) {
        word = out_.op(spv::OpGroupNonUniformShuffleXor, out_.word_type(),
                       {out_.word(spv::ScopeSubgroup), word, distance});
      }
      results.push_back(math_.from_words(type, words));
    }
    return results;
  }

  Words branch(const Instruction& instruction) {
    const Id condition = lane(instruction.operands[0], 0);
    const auto then = [&] { return write_block(instruction.blocks[0], {}); };
    const auto otherwise = [&] { return write_block(instruction.blocks[1], {}); };
    if (const auto known = out_.constant_value(DType::Bool, condition)) return *known != 0 ? then() : otherwise();
    return out_.branch(condition, carried_types(instruction.results), then, otherwise);
  }

  /// The blocks and phis of a loop that is being written.
  struct Loop {
    Id header;
    Id body;
    Id next;
    Id merge;
    std::vector<Assembler::OpenPhi> phis;
    Words values;
  };

  Loop open_loop(const Words& types, const Words& initial) {
    Loop loop{out_.fresh(), out_.fresh(), out_.fresh(), out_.fresh()};
    const Id entry = out_.current_block();
    out_.statement(spv::OpBranch, {loop.header});
    out_.begin_block(loop.header);
    for (size_t i = 0; i < types.size(); ++i) {
      loop.phis.push_back(out_.open_phi(types[i], initial[i], entry, loop.next));
      loop.values.push_back(loop.phis.back().id);
    }
    return loop;
  }

  /// Ends the loop's header with a test of `condition`. `body` gives the next values of its phis.
  void run_while(const Loop& loop, Id condition, FunctionRef<Words()> body) {
    out_.statement(spv::OpLoopMerge, {loop.merge, loop.next, spv::LoopControlMaskNone});
    out_.statement(spv::OpBranchConditional, {condition, loop.body, loop.merge});
    out_.begin_block(loop.body);
    const Words values = body();
    for (size_t i = 0; i < values.size(); ++i) out_.close_phi(loop.phis[i], values[i]);
    out_.statement(spv::OpBranch, {loop.next});
    out_.begin_block(loop.next);
    out_.statement(spv::OpBranch, {loop.header});
    out_.begin_block(loop.merge);
  }

  /// The test is at the top, so that the results are phis of the header. SwiftShader goes on computing for the threads
  /// that have left a loop, and keeps their values nowhere else.
  Words repeat(const Instruction& instruction) {
    Words types = carried_types(instruction.operands);
    Words initial = carry(instruction.operands);
    types.insert(types.begin(), out_.type(DType::Bool));
    initial.insert(initial.begin(), out_.constant(DType::Bool, 1));
    const Loop loop = open_loop(types, initial);
    const Words values(loop.values.begin() + 1, loop.values.end());
    run_while(loop, loop.values[0], [&] { return write_block(instruction.blocks[0], values); });
    return values;
  }

  /// Unrolls here, since SPIR-V 1.3 cannot ask for a partial unrolling.
  Words counted_loop(const Instruction& instruction) {
    const DType type = element(instruction.operands[0]);
    const Id count = lane(instruction.operands[0], 0);
    const int64_t unroll = std::max<int64_t>(instruction.get<kernel::Unroll>().times, 1);
    Words state = carry(instruction.operands);
    state[0] = out_.constant(type, 0);

    if (const auto known = out_.constant_value(type, count)) {
      const int64_t total = std::max<int64_t>(static_cast<int64_t>(*known), 0);
      const int64_t looped = total < 2 * unroll ? 0 : total - total % unroll;
      if (looped > 0) state = loop_until(instruction, state, out_.constant(type, looped), unroll);
      state[0] = out_.constant(type, looped);
      state = iterate(instruction, state, total - looped);
    } else {
      if (unroll > 1) {
        const Id whole = math_.with_number(ScalarOp::Div, count, unroll, type);
        state = loop_until(instruction, state, math_.with_number(ScalarOp::Mul, whole, unroll, type), unroll);
      }
      state = loop_until(instruction, state, count, 1);
    }
    state.erase(state.begin());
    return state;
  }

  /// `state` is the counter and then the carried values.
  Words loop_until(const Instruction& instruction, const Words& state, Id end, int64_t step) {
    const Loop loop = open_loop(carried_types(instruction.operands), state);
    const Id more = math_.apply(ScalarOp::Lt, DType::Bool, element(instruction.operands[0]), {loop.values[0], end});
    run_while(loop, more, [&] { return iterate(instruction, loop.values, step); });
    return loop.values;
  }

  Words iterate(const Instruction& instruction, Words state, int64_t times) {
    const Id first = state[0];
    for (int64_t i = 1; i <= times; ++i) {
      state = write_block(instruction.blocks[0], state);
      state.insert(state.begin(), math_.with_number(ScalarOp::Add, first, i, element(instruction.operands[0])));
    }
    return state;
  }

  const kernel::Kernel& kernel_;
  const Target& target_;
  Assembler out_;
  Parameters parameters_;
  Arithmetic math_;
  Packer packer_;
  CooperativeMatrices matrices_;
  Fragments fragments_{out_, math_, packer_, matrices_};
  std::vector<MemoryUse> uses_;
  std::vector<std::unique_ptr<Storage>> storage_;
  std::vector<Words> lanes_;
};

}  // namespace

std::vector<uint32_t> write_shader(const kernel::Kernel& kernel, const Target& target) {
  return ShaderWriter(kernel, target).run();
}

}  // namespace isorun::compiler::emit::spirv
