#include "compiler/emit/bytecode/emit.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "compiler/emit/bytecode/registers.h"

namespace isorun::compiler::emit {
namespace {

using bytecode::Opcode;
using kernel::Block;
using kernel::Instruction;
using kernel::Kernel;
using kernel::Op;
using kernel::Type;
using kernel::Value;
using kernel::Values;

/// Folds into an instruction what its bytecode does at no cost: the splat of a MulAdd's operand, which leaves that
/// operand a scalar, and the sum that makes a position, whose second term goes in front of the other operands. The
/// kernel is then no longer valid Kernel IR.
class Fuser {
 public:
  explicit Fuser(Kernel& kernel) : kernel_(kernel), zero_{static_cast<int32_t>(kernel.types.size())} {}

  void run() {
    kernel_.types.push_back({kernel_.index_type});
    kernel_.body.instructions.insert(kernel_.body.instructions.begin(),
                                     {.op = Op::Constant, .attribute = kernel::Literal{}, .results = {zero_}});
    definitions_.resize(kernel_.types.size());
    fuse(kernel_.body);
  }

 private:
  void fuse(Block& block) {
    for (Instruction& instruction : block.instructions) {
      for (Block& inner : instruction.blocks) fuse(inner);
      if (is_pure(instruction.op)) definitions_[instruction.results[0].id] = &instruction;
      if (instruction.op == Op::Scalar && instruction.scalar == ScalarOp::MulAdd) fuse_splat(instruction.operands);
      if (instruction.op == Op::Load || instruction.op == Op::Store) split_position(instruction.operands);
    }
  }

  const Instruction* defined_by(Op op, Value value) const {
    const Instruction* definition = definitions_[value.id];
    return definition != nullptr && definition->op == op ? definition : nullptr;
  }

  void fuse_splat(Values& operands) const {
    if (defined_by(Op::Splat, operands[0]) == nullptr && defined_by(Op::Splat, operands[1]) != nullptr) {
      std::swap(operands[0], operands[1]);
    }
    if (const Instruction* splat = defined_by(Op::Splat, operands[0])) operands[0] = splat->operands[0];
  }

  void split_position(Values& operands) const {
    const Instruction* sum = defined_by(Op::Scalar, operands[0]);
    const bool splits = sum != nullptr && sum->scalar == ScalarOp::Add && kernel_.type(operands[0]).lanes == 1;
    if (splits) operands[0] = sum->operands[0];
    operands.insert(operands.begin(), splits ? sum->operands[1] : zero_);
  }

  Kernel& kernel_;
  std::vector<const Instruction*> definitions_;
  /// The second term of a position that is not a sum.
  Value zero_;
};

/// Moves what is the same for all groups to the front of the body, and gives how many instructions that is.
size_t gather_invariants(Kernel& kernel) {
  std::vector<bool> invariant(kernel.types.size());
  std::vector<Instruction> front;
  std::vector<Instruction> rest;
  for (Instruction& instruction : kernel.body.instructions) {
    const bool moves = is_pure(instruction.op) && instruction.op != Op::GroupId && instruction.op != Op::Native &&
                       std::ranges::all_of(instruction.operands, [&](Value value) { return invariant[value.id]; });
    if (moves) invariant[instruction.results[0].id] = true;
    (moves ? front : rest).push_back(std::move(instruction));
  }
  const size_t count = front.size();
  std::ranges::move(rest, std::back_inserter(front));
  kernel.body.instructions = std::move(front);
  return count;
}

/// Flattens a fused kernel to drafts.
class Flattener {
 public:
  explicit Flattener(const Kernel& kernel)
      : kernel_(kernel),
        variables_(kernel.types.size(), kNoVariable),
        last_use_(kernel.types.size(), -1),
        defined_at_(kernel.types.size(), -1) {
    note_uses(kernel.body);
  }

  void flatten(size_t invariants, bytecode::Program& program) {
    const std::span<const Instruction> body = kernel_.body.instructions;
    add_all(body.first(invariants));
    program.entry = static_cast<uint32_t>(drafts_.size());
    add_all(body.subspan(invariants));
    assign_registers(drafts_, sizes_, program);
  }

 private:
  /// Numbers the instructions in order, each before those of its blocks.
  void note_uses(const Block& block) {
    for (const Instruction& instruction : block.instructions) {
      const int time = clock_++;
      for (const Value operand : instruction.operands) last_use_[operand.id] = time;
      for (const Value result : instruction.results) defined_at_[result.id] = time;
      for (const Block& inner : instruction.blocks) note_uses(inner);
      if (instruction.op == Op::For) last_use_[instruction.operands[0].id] = clock_++;
    }
    for (const Value value : block.yields) last_use_[value.id] = clock_++;
  }

  Variable new_variable(Type type) {
    sizes_.push_back(type.lanes * byte_size(type.element));
    return static_cast<Variable>(sizes_.size()) - 1;
  }

  Variable variable(Value value) {
    if (!value.defined()) return kNoVariable;
    if (variables_[value.id] == kNoVariable) variables_[value.id] = new_variable(kernel_.type(value));
    return variables_[value.id];
  }

  /// The instruction that has `data` and `operands` in its registers, and their types.
  bytecode::Instruction& add(Opcode op, Value data, const Values& operands = {}, int64_t number = 0) {
    Draft draft{.instruction = {.op = op, .number = number}};
    if (data.defined()) {
      draft.variables[0] = variable(data);
      draft.instruction.type = kernel_.type(data).element;
      draft.instruction.lanes = kernel_.type(data).lanes;
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      draft.variables.at(i + 1) = variable(operands[i]);
      if (operands[i].defined()) draft.instruction.operand_type = kernel_.type(operands[i]).element;
    }
    return drafts_.emplace_back(draft).instruction;
  }

  void add_copy(Type type, Variable to, Variable from, int to_lane = 0, int from_lane = 0) {
    const int size = byte_size(type.element);
    drafts_.push_back({{.op = Opcode::Lanewise,
                        .scalar = ScalarOp::Bitcast,
                        .type = type.element,
                        .operand_type = type.element,
                        .lanes = static_cast<uint32_t>(type.lanes),
                        .data = static_cast<uint32_t>(to_lane * size),
                        .a = static_cast<uint32_t>(from_lane * size)},
                       {to, from, kNoVariable, kNoVariable}});
  }

  /// Copies as if all at once.
  void add_moves(const Values& destinations, std::span<const Value> sources) {
    std::vector<Variable> from;
    for (size_t i = 0; i < sources.size(); ++i) {
      from.push_back(variable(sources[i]));
      const auto is_source = [&](Value destination) { return variable(destination) == from[i]; };
      if (is_source(destinations[i]) || std::ranges::none_of(destinations.begin(), destinations.begin() + i, is_source))
        continue;
      from[i] = new_variable(kernel_.type(sources[i]));
      add_copy(kernel_.type(sources[i]), from[i], variable(sources[i]));
    }
    for (size_t i = 0; i < sources.size(); ++i) {
      if (variable(destinations[i]) != from[i]) add_copy(kernel_.type(sources[i]), variable(destinations[i]), from[i]);
    }
  }

  /// Gives a loop's parameters the variables of its results, and likewise each next value that is computed when its
  /// parameter is no longer needed. An accumulator is so updated in place.
  void share_carried(const Instruction& loop) {
    const Block& body = loop.blocks[0];
    const size_t count = loop.results.size();
    const std::span<const Value> parameters = std::span(body.parameters).last(count);
    const std::span<const Value> next = std::span(body.yields).last(count);
    for (size_t i = 0; i < count; ++i) variables_[parameters[i].id] = variable(loop.results[i]);
    for (const Instruction& instruction : body.instructions) {
      const bool works_in_place = instruction.op == Op::Scalar || !instruction.blocks.empty();
      for (const Value result : instruction.results) {
        const size_t i = std::ranges::find(next, result) - next.begin();
        if (i == count || last_use_[parameters[i].id] >= defined_at_[result.id] + (works_in_place ? 1 : 0)) continue;
        variables_[result.id] = variable(parameters[i]);
      }
    }
  }

  size_t add_jump(Opcode op, Value data = {}, Value operand = {}) {
    add(op, data, {operand});
    return drafts_.size() - 1;
  }

  int64_t here() const { return std::ssize(drafts_); }
  void land(size_t jump) { drafts_[jump].instruction.number = here(); }

  void add_for(const Instruction& loop) {
    const Block& body = loop.blocks[0];
    share_carried(loop);
    add_moves(loop.results, std::span(loop.operands).subspan(1));
    const size_t skip = add_jump(Opcode::EnterLoop, body.parameters[0], loop.operands[0]);
    const int64_t top = here();
    add_all(body.instructions);
    add_moves(loop.results, body.yields);
    add(Opcode::NextLoop, body.parameters[0], {loop.operands[0]}, top);
    land(skip);
  }

  void add_repeat(const Instruction& loop) {
    const Block& body = loop.blocks[0];
    share_carried(loop);
    add_moves(loop.results, loop.operands);
    const int64_t top = here();
    add_all(body.instructions);
    // The condition may be a parameter, which the moves overwrite.
    const Variable again = new_variable({DType::Bool});
    add_copy({DType::Bool}, again, variable(body.yields[0]));
    add_moves(loop.results, std::span(body.yields).subspan(1));
    drafts_.push_back({{.op = Opcode::JumpIf, .number = top}, {kNoVariable, again, kNoVariable, kNoVariable}});
  }

  void add_if(const Instruction& branch) {
    const Block& otherwise = branch.blocks[1];
    size_t jump = add_jump(Opcode::JumpUnless, {}, branch.operands[0]);
    add_all(branch.blocks[0].instructions);
    add_moves(branch.results, branch.blocks[0].yields);
    if (!otherwise.instructions.empty() || !otherwise.yields.empty()) {
      land(std::exchange(jump, add_jump(Opcode::Jump)));
      add_all(otherwise.instructions);
      add_moves(branch.results, otherwise.yields);
    }
    land(jump);
  }

  void add_access(const Instruction& access) {
    const Values& operands = access.operands;
    const bool loads = access.op == Op::Load;
    const Value mask = operands.size() > (loads ? 2 : 3) ? operands.back() : Value{};
    const bool scattered = kernel_.type(operands[1]).lanes > 1;
    const Opcode op = scattered ? (loads ? Opcode::Gather : Opcode::Scatter) : (loads ? Opcode::Load : Opcode::Store);
    bytecode::Instruction& added =
        add(op, loads ? access.results[0] : operands[2], {operands[1], scattered ? Value{} : operands[0], mask},
            std::max(access.get<kernel::Alignment>().elements, 1));
    added.memory = access.memory;
    added.mask_lanes = mask.defined() ? kernel_.type(mask).lanes : 0;
  }

  void add_async_copy(const Instruction& copy) {
    bytecode::Instruction& added = add(Opcode::AsyncCopy, {}, copy.operands, copy.get<kernel::CopySource>().memory);
    added.type = kernel_.memories[copy.memory].element;
    added.lanes = static_cast<uint32_t>(copy.get<kernel::CopySource>().elements);
    added.mask_lanes = copy.operands.size() > 2 ? 1 : 0;
    added.memory = copy.memory;
  }

  void add_cooperative_access(Opcode op, const Instruction& access, Value data) {
    const kernel::Matrix matrix = kernel_.type(data).matrix;
    const bytecode::MatrixForm form{matrix.rows, matrix.columns, 0, access.get<kernel::Orientation>().is_transposed};
    add(op, data, {access.operands[0], access.operands[1]}, form.number()).memory = access.memory;
  }

  void add_cooperative_multiply(Value result, const Values& operands) {
    const Type left = kernel_.type(operands[0]);
    const bytecode::MatrixForm form{left.matrix.rows, kernel_.type(result).matrix.columns, left.matrix.columns};
    add(Opcode::CooperativeMultiply, result, operands, form.number()).operand_type = left.element;
  }

  void add_build(Value result, const Values& parts) {
    int lane = 0;
    for (const Value part : parts) {
      add_copy(kernel_.type(part), variable(result), variable(part), lane);
      lane += kernel_.type(part).lanes;
    }
  }

  void add_instruction(const Instruction& instruction) {
    const Values& operands = instruction.operands;
    const Value result = instruction.results.empty() ? Value{} : instruction.results[0];
    const auto add_as = [&](Opcode op, int64_t number = 0) -> bytecode::Instruction& {
      bytecode::Instruction& added = add(op, result, operands, number);
      added.scalar = instruction.scalar;
      added.memory = std::max(instruction.memory, 0);
      return added;
    };
    switch (instruction.op) {
      case Op::Constant: add_as(Opcode::Constant, static_cast<int64_t>(instruction.get<kernel::Literal>().bits)); break;
      case Op::Argument: add_as(Opcode::Argument, instruction.get<kernel::ArgumentNumber>().number); break;
      case Op::GroupId: add_as(Opcode::GroupId); break;
      case Op::ThreadId: add_as(Opcode::ThreadId); break;
      case Op::Scalar:
        add_as(kernel_.type(operands[0]).lanes < kernel_.type(result).lanes ? Opcode::Broadcast : Opcode::Lanewise);
        break;
      case Op::Splat: add_as(Opcode::Broadcast).scalar = ScalarOp::Bitcast; break;
      case Op::Build: add_build(result, operands); break;
      case Op::Extract:
        add_copy(kernel_.type(result), variable(result), variable(operands[0]), 0,
                 instruction.get<kernel::FirstLane>().lane);
        break;
      case Op::Load:
      case Op::Store: add_access(instruction); break;
      case Op::Atomic: add_as(Opcode::Atomic, instruction.get<kernel::Ordering>().is_ordered ? 0 : 1); break;
      case Op::For: add_for(instruction); break;
      case Op::Repeat: add_repeat(instruction); break;
      case Op::If: add_if(instruction); break;
      case Op::Barrier: add_as(Opcode::Barrier); break;
      case Op::ShuffleXor: add_as(Opcode::ShuffleXor, instruction.get<kernel::XorDistance>().threads); break;
      case Op::AsyncCopy: add_async_copy(instruction); break;
      case Op::AsyncCommit: add_as(Opcode::AsyncCommit); break;
      case Op::AsyncWait: add_as(Opcode::AsyncWait, instruction.get<kernel::InFlight>().most); break;
      case Op::MatrixLoad:
        add(Opcode::MatrixLoad, result, Values{operands[0]},
            instruction.get<kernel::Orientation>().is_transposed ? 1 : 0)
            .memory = instruction.memory;
        break;
      case Op::MatrixMultiply: add_as(Opcode::MatrixMultiply).operand_type = kernel_.type(operands[0]).element; break;
      case Op::CooperativeLoad: add_cooperative_access(Opcode::CooperativeLoad, instruction, result); break;
      case Op::CooperativeStore: add_cooperative_access(Opcode::CooperativeStore, instruction, operands[2]); break;
      case Op::CooperativeMultiply: add_cooperative_multiply(result, operands); break;
      case Op::WarpgroupMultiply: {
        const auto& [multiply, pitches] = instruction.get<kernel::WarpgroupForm>();
        const bytecode::WarpgroupForm form{multiply.shape.k * byte_size(multiply.lhs),
                                           kernel_.type(operands[0]).lanes > 1, pitches, multiply.rhs};
        add_as(Opcode::WarpgroupMultiply, form.number()).operand_type = multiply.lhs;
        break;
      }
      case Op::Native:
        switch (instruction.get<kernel::NativeFunction>().kind) {
          case kernel::NativeFunction::Kind::Max: add_as(Opcode::NativeMax); break;
          case kernel::NativeFunction::Kind::HalvesMulAdd:
            add_as(Opcode::HalvesMulAdd).operand_type = kernel_.type(operands[0]).element;
            break;
          case kernel::NativeFunction::Kind::Divide: add_as(Opcode::Lanewise).scalar = ScalarOp::Div; break;
          default: add_as(Opcode::NativeExp2);
        }
        break;
      case Op::WarpgroupWait: add_as(Opcode::WarpgroupWait, instruction.get<kernel::InFlight>().most); break;
      case Op::PhaseInit: add_as(Opcode::PhaseInit, instruction.get<kernel::Arrivals>().count); break;
      case Op::PhaseArrive: {
        const auto& [bytes, is_paired] = instruction.get<kernel::Arrival>();
        add_as(Opcode::PhaseArrive, bytes).lanes = is_paired ? 2 : 1;
        break;
      }
      case Op::PhaseWait: add_as(Opcode::PhaseWait); break;
      case Op::TensorCopy: {
        const auto& [map, barriers, fetcher] = instruction.get<kernel::BoxSource>();
        const bytecode::BoxSource source{static_cast<uint32_t>(map), static_cast<uint32_t>(barriers)};
        add_as(Opcode::TensorCopy, source.number()).lanes = kernel_.type(operands[2]).lanes;
        break;
      }
      case Op::GridWait: add_as(Opcode::GridWait); break;
      // An interpreter gains nothing from these hints.
      case Op::Prefetch:
      case Op::SetRegisters:
      case Op::GridRelease: break;
      case Op::HiddenZero: internal_error("an interpreter has nothing to hide from");
      case Op::DotProduct:
      case Op::TileZero:
      case Op::TileLoad:
      case Op::TileStore:
      case Op::TileMultiply: internal_error("{} was not legalised", to_string(instruction.op));
    }
  }

  void add_all(std::span<const Instruction> instructions) {
    for (const Instruction& instruction : instructions) add_instruction(instruction);
  }

  const Kernel& kernel_;
  /// By value.
  std::vector<Variable> variables_;
  std::vector<int> last_use_;
  std::vector<int> defined_at_;
  int clock_ = 0;
  /// By variable.
  std::vector<uint32_t> sizes_;
  std::vector<Draft> drafts_;
};

bytecode::Space space_of(const kernel::Memory& memory) {
  if (memory.space == kernel::Space::Global) return bytecode::Space::Global;
  return memory.space == kernel::Space::Shared ? bytecode::Space::Shared : bytecode::Space::Private;
}

bytecode::Program translate(Kernel kernel) {
  bytecode::Program program{.index_type = kernel.index_type,
                            .threads = static_cast<uint32_t>(kernel.threads),
                            .argument_count = static_cast<uint32_t>(kernel.arguments.size())};
  for (const kernel::Memory& memory : kernel.memories) {
    program.memories.push_back({space_of(memory), memory.element, memory.written, memory.constant, memory.elements});
  }
  Fuser(kernel).run();
  remove_dead_code(kernel);
  const size_t invariants = gather_invariants(kernel);
  Flattener(kernel).flatten(invariants, program);
  return program;
}

}  // namespace

module::Code emit_bytecode(std::span<const Kernel> kernels, const Target& target, const Options& options) {
  module::Code code{.images = std::vector<Bytes>(kernels.size()),
                    .kernels = std::vector<module::KernelInfo>(kernels.size())};
  parallel_for(kernels.size(), options.threads, [&](size_t i) {
    code.images[i] = encode(translate(kernels[i]));
    code.kernels[i] = describe(kernels[i], i);
    code.kernels[i].image = static_cast<int32_t>(i);
    code.kernels[i].shared_bytes =
        lay_out_shared(kernels[i], target.has_workgroups() ? 16 : kernel::kBufferAlignment).bytes;
    if (options.advance) options.advance(1);
  });
  return code;
}

}  // namespace isorun::compiler::emit
