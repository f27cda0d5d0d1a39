#include <array>

#include "base/format.h"
#include "compiler/ir/kernel/ir.h"

namespace isorun::compiler::kernel {
namespace {

/// Scalar constants are shown where they are used, and not as instructions. The kernel need not be valid.
class Printer {
 public:
  explicit Printer(const Kernel& kernel) : kernel_(kernel), literals_(kernel.types.size()) {}

  std::string print() {
    text_ = format("kernel {} (threads {}, index {})\n", kernel_.name, kernel_.threads, to_string(kernel_.index_type));
    for (size_t i = 0; i < kernel_.memories.size(); ++i) print_memory(static_cast<int>(i));
    for (size_t i = 0; i < kernel_.tensor_maps.size(); ++i) print_tensor_map(i);
    if (kernel_.is_paired) line(1, "in pairs of groups");
    print_block(kernel_.body, 1);
    return std::move(text_);
  }

 private:
  bool exists(Value value) const { return value.defined() && value.id < kernel_.types.size(); }

  std::string use(Value value) const {
    return exists(value) && !literals_[value.id].empty() ? literals_[value.id] : format("%{}", value.id);
  }

  std::string uses(const Values& values, size_t first = 0) const {
    return join(std::span(values).subspan(std::min(first, values.size())), ", ", [&](Value v) { return use(v); });
  }

  std::string definitions(const Values& values) const {
    return join(values, ", ", [&](Value value) {
      return format("%{}: {}", value.id, exists(value) ? to_string(kernel_.type(value)) : "?");
    });
  }

  /// "m2[%7]"
  std::string place(int memory, const Instruction& instruction, size_t operand) const {
    return format("m{}[{}]", memory, operand < instruction.operands.size() ? use(instruction.operands[operand]) : "?");
  }

  /// " if %3 align 4", for an access whose optional mask is operand number `mask`.
  std::string qualifiers(const Instruction& access, size_t mask) const {
    const auto* alignment = std::get_if<Alignment>(&access.attribute);
    return (mask < access.operands.size() ? " if " + uses(access.operands, mask) : "") +
           (alignment != nullptr && alignment->elements > 1 ? format(" align {}", alignment->elements) : "");
  }

  std::string literal(const Instruction& constant) const {
    if (!takes_attribute(constant.op, constant.attribute) || constant.results.size() != 1 ||
        !exists(constant.results[0]))
      return "?";
    return scalar_to_string(kernel_.type(constant.results[0]).element, constant.get<Literal>().bits);
  }

  std::string operation(const Instruction& instruction) const {
    const std::string_view name = to_string(instruction.op);
    const Values& operands = instruction.operands;
    const std::string target = instruction.memory >= 0 ? place(instruction.memory, instruction, 0) : "";
    if (!takes_attribute(instruction.op, instruction.attribute)) return format("{} ?", name);
    switch (instruction.op) {
      case Op::Constant: return literal(instruction);
      case Op::Scalar: return format("{} {}", to_string(instruction.scalar), uses(operands));
      case Op::Argument: return format("{} {}", name, instruction.get<ArgumentNumber>().number);
      case Op::AsyncWait: return format("{} {}", name, instruction.get<InFlight>().most);
      case Op::WarpgroupWait: return format("{} {} {}", name, instruction.get<InFlight>().most, uses(operands));
      case Op::Extract: return format("extract {} from lane {}", uses(operands), instruction.get<FirstLane>().lane);
      case Op::ShuffleXor:
        return format("shuffle_xor {} by {}", uses(operands), instruction.get<XorDistance>().threads);
      case Op::Load: return format("load {}{}", target, qualifiers(instruction, 1));
      case Op::Store:
        return format("store {} = {}{}", target, operands.size() > 1 ? use(operands[1]) : "?",
                      qualifiers(instruction, 2));
      case Op::Prefetch: return format("prefetch {} level {}", target, instruction.get<CacheLevel>().level);
      case Op::DotProduct:
      case Op::MatrixMultiply:
      case Op::CooperativeMultiply:
        return format("{} {} {}", name, to_string(instruction.get<MatrixInstruction>()), uses(operands));
      case Op::Atomic: return format("atomic {} {}, {}", to_string(instruction.scalar), target, uses(operands, 1));
      case Op::AsyncCopy:
        return format("async_copy {} = {} x{}{}", target, place(instruction.get<CopySource>().memory, instruction, 1),
                      instruction.get<CopySource>().elements, qualifiers(instruction, 2));
      case Op::MatrixLoad:
        return format("matrix_load {}{}", target, instruction.get<Orientation>().is_transposed ? " transposed" : "");
      case Op::WarpgroupMultiply: {
        const auto& [multiply, pitches] = instruction.get<WarpgroupForm>();
        return format("{} {} {}, {}{}", name, to_string(multiply), target, uses(operands, 1),
                      pitches == std::array{0, 0} ? "" : " in panels " + join(pitches, ", "));
      }
      case Op::PhaseInit: return format("{} {} for {}", name, target, instruction.get<Arrivals>().count);
      case Op::PhaseArrive: {
        const auto& [bytes, is_paired] = instruction.get<Arrival>();
        return format("{} {}{}{}", name, target, bytes > 0 ? format(" expecting {} bytes", bytes) : "",
                      is_paired ? " in both groups" : "");
      }
      case Op::PhaseWait: return format("{} {}, {}", name, target, uses(operands, 1));
      case Op::TensorCopy: {
        const auto& [map, barriers, fetcher] = instruction.get<BoxSource>();
        return format("{} {} = t{}[{}] on {}{}", name, target, map, uses(operands, 2), place(barriers, instruction, 1),
                      fetcher >= 0 ? format(" by group {}", fetcher) : "");
      }
      case Op::SetRegisters: return format("{} {}", name, instruction.get<RegisterCount>().registers);
      case Op::TileZero: return format("{} tile{}", name, instruction.get<TileRegister>().number);
      case Op::TileLoad:
      case Op::TileStore:
        return format("{} tile{}, {}, {}", name, instruction.get<TileRegister>().number, target, uses(operands, 1));
      case Op::TileMultiply: {
        const auto& [multiply, sums, left, right] = instruction.get<TileProduct>();
        return format("{} {} tile{}, tile{}, tile{}", name, to_string(multiply), sums, left, right);
      }
      case Op::Native:
        return format("{} {} {}", name,
                      std::array{"exp2", "max", "to_bf16", "halves_mul_add", "pick_bytes",
                                 "divide"}[static_cast<size_t>(instruction.get<NativeFunction>().kind)],
                      uses(operands));
      case Op::CooperativeLoad:
      case Op::CooperativeStore:
        return format("{} {}, {}{}", name, target, uses(operands, 1),
                      instruction.get<Orientation>().is_transposed ? " by columns" : "");
      case Op::For:
        return format("for {}{}", uses(operands),
                      instruction.get<Unroll>().times > 1 ? format(" unroll {}", instruction.get<Unroll>().times) : "");
      default: return operands.empty() ? std::string(name) : format("{} {}", name, uses(operands));
    }
  }

  void line(int depth, const std::string& text) {
    text_.append(static_cast<size_t>(depth) * 2, ' ').append(text) += '\n';
  }

  void print_memory(int index) {
    const Memory& memory = kernel_.memories[index];
    const std::string_view element = to_string(memory.element);
    if (memory.space == Space::Global) {
      line(1, format("m{}: global {}{}{}", index, element, memory.written ? " written" : "",
                     memory.constant ? " constant" : ""));
    } else {
      line(1, format("m{}: {} {}[{}]", index, memory.space == Space::Shared ? "shared" : "private", element,
                     memory.elements));
    }
  }

  void print_tensor_map(size_t index) {
    const TensorMap& map = kernel_.tensor_maps[index];
    const auto window = [](const TensorMap::Window& w) { return format(" window {}:{}:{}", w.lower, w.upper, w.step); };
    line(1, format("t{}: buffer {} from argument {}, box {}{}", index, map.buffer, map.first_scalar, join(map.box, "x"),
                   join(map.windows, "", window)));
  }

  void print_instruction(const Instruction& instruction, int depth) {
    const Values& results = instruction.results;
    if (instruction.op == Op::Constant && results.size() == 1 && exists(results[0]) &&
        kernel_.type(results[0]).lanes == 1 && !kernel_.type(results[0]).is_matrix()) {
      literals_[results[0].id] = literal(instruction);
      return;
    }
    std::string head = (results.empty() ? "" : definitions(results) + " = ") + operation(instruction);
    for (const Block& block : instruction.blocks) {
      const bool is_first = &block == &instruction.blocks.front();
      if (!is_first && block.instructions.empty() && block.yields.empty()) continue;
      line(depth, (is_first ? head : "} else") +
                      (block.parameters.empty() ? "" : " as (" + definitions(block.parameters) + ")") + " {");
      print_block(block, depth + 1);
    }
    line(depth, instruction.blocks.empty() ? head : "}");
  }

  void print_block(const Block& block, int depth) {
    for (const Instruction& instruction : block.instructions) print_instruction(instruction, depth);
    if (!block.yields.empty()) line(depth, "yield " + uses(block.yields));
  }

  const Kernel& kernel_;
  std::vector<std::string> literals_;
  std::string text_;
};

}  // namespace

std::string to_string(const Type& type) {
  if (type.is_matrix()) {
    constexpr auto kRoles = std::to_array<std::string_view>({"", "left", "right", "accumulator"});
    const auto [role, rows, columns] = type.matrix;
    return format("{}<{}x{} {}>", kRoles.at(static_cast<size_t>(role)), rows, columns, to_string(type.element));
  }
  return type.lanes == 1 ? std::string(to_string(type.element)) : format("{}x{}", to_string(type.element), type.lanes);
}

std::string to_string(const Kernel& kernel) { return Printer(kernel).print(); }

}  // namespace isorun::compiler::kernel
