#include <algorithm>
#include <bit>

#include "base/error.h"
#include "compiler/ir/kernel/ir.h"

namespace isorun::compiler::kernel {
namespace {

bool is_matrix_factor(DType type) { return is_half(type) || type == DType::F32; }

using Types = std::vector<Type>;

constexpr Type kFlag{DType::Bool};

/// Whether `op`, which is not Select, Cast or Bitcast, is defined on `type`.
bool takes(ScalarOp op, DType type) {
  if (is_storage_only(type)) return false;
  switch (op) {
    case ScalarOp::Eq: return true;
    case ScalarOp::And:
    case ScalarOp::Or:
    case ScalarOp::Xor: return !is_float(type);
    case ScalarOp::Rem:
    case ScalarOp::Shl:
    case ScalarOp::Shr: return is_integer(type);
    case ScalarOp::Sqrt:
    case ScalarOp::Floor:
    case ScalarOp::RoundEven:
    case ScalarOp::MulAdd: return is_float(type);
    default: return type != DType::Bool;
  }
}

class Verifier {
 public:
  explicit Verifier(const Kernel& kernel)
      : kernel_(kernel), index_{kernel.index_type}, states_(kernel.types.size(), State::Undefined) {}

  void verify() {
    require(kernel_.threads >= 1, "a group needs a thread");
    require(index_.element == DType::I32 || index_.element == DType::I64, "the index type must be i32 or i64");
    for (const Memory& memory : kernel_.memories) {
      require(memory.element != DType::Index, "a memory has index elements");
      require(memory.space == Space::Global || memory.elements >= 0, "a memory has a negative size");
      require(!(memory.written && memory.constant), "constant memory is written");
    }
    require(check_block(kernel_.body, {}).empty(), "the body yields values");
  }

 private:
  enum class State : uint8_t { Undefined, Visible, OutOfScope };

  void require(bool condition, std::string_view rule) const {
    if (condition) return;
    std::string where;
    if (current_ != nullptr) {
      const auto name = [](Value value) { return format("%{}", value.id); };
      where = format("({}) = {}({}): ", join(current_->results, ", ", name),
                     current_->op == Op::Scalar ? to_string(current_->scalar) : to_string(current_->op),
                     join(current_->operands, ", ", name));
    }
    internal_error("invalid kernel {}: {}{}\n{}", kernel_.name, where, rule, to_string(kernel_));
  }

  Types define(const Values& values) {
    Types types;
    for (const Value value : values) {
      require(value.defined() && value.id < states_.size(), "a value has no type");
      require(states_[value.id] == State::Undefined, "a value is defined twice");
      states_[value.id] = State::Visible;
      types.push_back(kernel_.type(value));
      require(types.back().lanes >= 1 && types.back().element != DType::Index, "a value has an invalid type");
    }
    return types;
  }

  Types use(const Values& values) const {
    Types types;
    for (const Value value : values) {
      if (!value.defined() || value.id >= states_.size() || states_[value.id] != State::Visible) {
        require(false, format("%{} is used where it is not defined", value.id));
      }
      types.push_back(kernel_.type(value));
    }
    return types;
  }

  /// Gives the types that the block yields.
  Types check_block(const Block& block, const Types& parameters) {
    const Instruction* const owner = current_;
    require(define(block.parameters) == parameters, "a block's parameters have the wrong types");
    for (const Instruction& instruction : block.instructions) check_instruction(instruction);
    current_ = owner;
    Types yields = use(block.yields);
    for (const Value value : block.parameters) states_[value.id] = State::OutOfScope;
    for (const Instruction& instruction : block.instructions) {
      for (const Value value : instruction.results) states_[value.id] = State::OutOfScope;
    }
    return yields;
  }

  void check_instruction(const Instruction& instruction) {
    current_ = &instruction;
    const Types operands = use(instruction.operands);
    const Op op = instruction.op;
    const size_t blocks = op == Op::If ? 2 : op == Op::For || op == Op::Repeat ? 1 : 0;
    require(instruction.blocks.size() == blocks, "wrong number of blocks");
    if (blocks > 0) {
      const Types expected = check_control(instruction, operands);
      require(define(instruction.results) == expected, "the results differ in type from what is yielded");
      return;
    }
    const Types results = define(instruction.results);
    const bool has_result = is_pure(op) || op == Op::Load || op == Op::Atomic || op == Op::DotProduct ||
                            op == Op::ShuffleXor || op == Op::WideMultiply || op == Op::WideWait ||
                            op == Op::MatrixLoad || op == Op::MatrixMultiply || op == Op::CooperativeLoad ||
                            op == Op::CooperativeMultiply;
    require(results.size() == (has_result ? 1 : 0), "wrong number of results");
    const Type result = has_result ? results[0] : Type{};
    if (op == Op::CooperativeMultiply) return check_cooperative_multiply(operands, result);
    if (op == Op::CooperativeLoad || op == Op::CooperativeStore) {
      return check_cooperative_access(instruction, operands, result);
    }
    require(std::ranges::none_of(operands, &Type::is_matrix) && (op == Op::Constant || !result.is_matrix()),
            "cannot give or take a cooperative matrix");
    if (is_pure(op)) {
      check_pure(instruction, operands, result);
    } else if (op <= Op::Atomic) {
      check_access(instruction, operands, result);
    } else if (op == Op::DotProduct) {
      check_dot_product(operands, result);
    } else {
      check_workgroup(instruction, operands, result);
    }
  }

  void check_dot_product(const Types& operands, Type result) const {
    require(operands.size() == 3 && operands[2] == result && result.element == DType::I32, "needs I32 sums");
    const int depth = operands[0].lanes;
    for (const Type& factor : {operands[0], operands[1]}) {
      const bool is_byte = factor.element == DType::I8 || factor.element == DType::U8;
      require(is_byte ? depth == 4 : factor.element == DType::I16 && depth == 2,
              "needs pairs of I16 or fours of bytes");
    }
    require(operands[1].lanes == depth * result.lanes, "the second factor does not match the sums");
  }

  Types check_control(const Instruction& instruction, const Types& operands) {
    if (instruction.op == Op::If) {
      require(operands == Types{kFlag}, "the condition must be one bool");
      Types yields = check_block(instruction.blocks[0], {});
      require(check_block(instruction.blocks[1], {}) == yields, "the branches yield different types");
      return yields;
    }
    const Types yields = check_block(instruction.blocks[0], operands);
    if (instruction.op == Op::For) {
      require(!operands.empty() && operands[0] == index_, "the count must have the index type");
      require(yields == Types(operands.begin() + 1, operands.end()), "the body yields other types than it carries");
      return yields;
    }
    require(!yields.empty() && yields[0] == kFlag, "the body must yield a bool first");
    require(operands == Types(yields.begin() + 1, yields.end()), "the body yields other types than it carries");
    return operands;
  }

  void check_pure(const Instruction& instruction, const Types& operands, Type result) const {
    const int64_t number = instruction.number;
    switch (instruction.op) {
      case Op::Constant: return require(operands.empty(), "takes no operands");
      case Op::Argument:
        require(operands.empty() && number >= 0 && number < std::ssize(kernel_.arguments), "no such argument");
        if (result == Type{DType::U32, 2} && bit_width(kernel_.arguments[number]) == 64) return;
        return require(result == Type{kernel_.arguments[number]}, "the argument has another type");
      case Op::Scalar: return check_scalar(instruction.scalar, operands, result);
      case Op::Splat: return require(operands == Types{{result.element}}, "needs one scalar of the result's element");
      case Op::Build: {
        int lanes = 0;
        for (const Type& part : operands) {
          require(part.element == result.element, "a part has another element type");
          lanes += part.lanes;
        }
        return require(lanes == result.lanes, "the parts do not add up to the result");
      }
      case Op::Extract:
        require(operands.size() == 1 && operands[0].element == result.element, "needs one vector of the same element");
        return require(number >= 0 && number + result.lanes <= operands[0].lanes, "the lanes are out of range");
      case Op::HiddenZero: return require(operands.empty() && result == Type{DType::I32}, "must be one i32");
      default: return require(operands.empty() && result == index_, "must have the index type");
    }
  }

  void check_scalar(ScalarOp op, const Types& operands, Type result) const {
    require(std::ssize(operands) == arity(op), "wrong number of operands");
    const Type operand = operands.back();
    require(operand.lanes == result.lanes, "the operands and the result differ in lanes");
    if (op == ScalarOp::Cast) return;
    if (op == ScalarOp::Bitcast) {
      return require(byte_size(operand.element) == byte_size(result.element) && operand.element != DType::Bool &&
                         result.element != DType::Bool,
                     "needs types of one size, and no bool");
    }
    if (op == ScalarOp::Select) {
      check_mask(operands[0], result.lanes);
      return require(operands[1] == result && operand == result, "the choices differ in type from the result");
    }
    require(std::ranges::count(operands, operand) == arity(op), "the operands differ in type");
    require(takes(op, operand.element), "is not defined for this type");
    const bool compares = op == ScalarOp::Eq || op == ScalarOp::Lt || op == ScalarOp::Le;
    require(result.element == (compares ? DType::Bool : operand.element), "the result has the wrong type");
  }

  void check_mask(Type mask, int lanes) const {
    require(mask == kFlag || mask == Type{DType::Bool, lanes}, "a mask must be bool, with one lane or the data's");
  }

  const Memory& memory_at(int index) const {
    require(index >= 0 && index < std::ssize(kernel_.memories), "no such memory");
    return kernel_.memories[index];
  }

  void check_access(const Instruction& instruction, const Types& operands, Type result) const {
    const Op op = instruction.op;
    const Memory& memory = memory_at(instruction.memory);
    if (op == Op::Prefetch) {
      require(operands == Types{index_}, "needs one position");
      return require(instruction.number == 1 || instruction.number == 2, "the cache level must be 1 or 2");
    }
    require(op == Op::Load || memory.space != Space::Global || memory.written, "the memory is not marked as written");
    if (op == Op::Atomic) {
      require(result == Type{memory.element} && operands == Types{index_, result}, "needs a position and an element");
      require(is_integer(memory.element) && bit_width(memory.element) == 32, "needs 32-bit integers");
      const ScalarOp combiner = instruction.scalar;
      return require(combiner == ScalarOp::Add || (combiner >= ScalarOp::Min && combiner <= ScalarOp::Or),
                     "must be add, min, max, and or or");
    }
    const size_t mask = op == Op::Load ? 1 : 2;
    require(operands.size() == mask || operands.size() == mask + 1, "wrong number of operands");
    const Type data = op == Op::Load ? result : operands[1];
    require(data.element == memory.element, "the data and the memory differ in element type");
    require(operands[0] == index_ || operands[0] == Type{index_.element, data.lanes},
            "a position must have the index type, and one lane or the data's");
    require(instruction.number >= 0 && std::popcount(static_cast<uint64_t>(instruction.number)) <= 1,
            "the alignment must be a power of two");
    if (operands.size() > mask) check_mask(operands[mask], data.lanes);
  }

  void check_cooperative_access(const Instruction& instruction, const Types& operands, Type result) const {
    const Memory& memory = memory_at(instruction.memory);
    const bool loads = instruction.op == Op::CooperativeLoad;
    require(operands.size() == (loads ? 2 : 3) && operands[0] == index_ && operands[1] == index_,
            "needs a position and a pitch");
    const Type data = loads ? result : operands[2];
    require(data.is_matrix() && byte_size(data.element) == byte_size(memory.element),
            "needs a cooperative matrix with elements of the memory's size");
    require(memory.space != Space::Private, "needs shared or global memory");
    require(loads || memory.space != Space::Global || memory.written, "the memory is not marked as written");
    require(instruction.number == 0 || instruction.number == kByColumns, "must go by rows or by columns");
  }

  void check_cooperative_multiply(const Types& operands, Type result) const {
    using enum Matrix::Role;
    require(operands.size() == 3 && operands[2] == result && result.matrix.role == Sums && result.element == DType::F32,
            "needs f32 sums");
    const uint8_t depth = operands[0].matrix.columns;
    require(operands[0].matrix == Matrix{Left, result.matrix.rows, depth} &&
                operands[1].matrix == Matrix{Right, depth, result.matrix.columns},
            "the matrices do not fit one another");
    const DType element = operands[0].element;
    require(operands[1].element == element && is_half(element), "needs factors of f16 or bf16");
  }

  void check_workgroup(const Instruction& instruction, const Types& operands, Type result) const {
    const int64_t number = instruction.number;
    switch (instruction.op) {
      case Op::ShuffleXor:
        return require(operands == Types{result} && result.lanes == 1 && number >= 0, "needs one scalar");
      case Op::AsyncCopy: {
        const Memory& to = memory_at(instruction.memory);
        const Memory& from = memory_at(instruction.source);
        require(to.space == Space::Shared && from.space == Space::Global && to.element == from.element,
                "must copy from global to shared memory of one element type");
        const int64_t bytes = number * byte_size(to.element);
        require(bytes == 4 || bytes == 8 || bytes == 16, "must copy 4, 8 or 16 bytes");
        return require(operands == Types{index_, index_} || operands == Types{index_, index_, kFlag},
                       "needs two positions and at most one scalar mask");
      }
      case Op::MatrixLoad: {
        const Memory& memory = memory_at(instruction.memory);
        require(memory.space == Space::Shared && byte_size(memory.element) == 2, "needs shared 16-bit memory");
        require(operands == Types{index_} && (number == 0 || number == 1), "needs one position");
        return require(
            result.element == memory.element && (result.lanes == 2 || result.lanes == 4 || result.lanes == 8),
            "must give 2, 4 or 8 of the memory's elements");
      }
      case Op::WideMultiply: {
        const auto first = std::ranges::find(kernel_.memories, Space::Shared, &Memory::space);
        require(instruction.memory == first - kernel_.memories.begin() &&
                    byte_size(memory_at(instruction.memory).element) == 2,
                "needs the first shared memory, of 16-bit elements");
        require(number == static_cast<int>(DType::F16) || number == static_cast<int>(DType::BF16), "needs f16 or bf16");
        return require(operands == Types{index_, index_, result} && result.element == DType::F32 &&
                           result.lanes % 4 == 0 && result.lanes <= 128,
                       "needs two positions, and up to 128 lanes of f32 in fours");
      }
      case Op::WideWait: return require(operands == Types{result} && number >= 0, "needs the sums");
      case Op::MatrixMultiply: {
        const DType element =
            !operands.empty() && is_matrix_factor(operands[0].element) ? operands[0].element : DType::F16;
        return require(result == Type{DType::F32, 4} && operands == Types{{element, 8}, {element, 4}, result},
                       "needs 8 and 4 lanes of f16, bf16 or f32, and 4 of f32");
      }
      default: return require(operands.empty() && number >= 0, "takes no operands");
    }
  }

  const Kernel& kernel_;
  const Type index_;
  std::vector<State> states_;
  const Instruction* current_ = nullptr;
};

}  // namespace

void verify(const Kernel& kernel) { Verifier(kernel).verify(); }

}  // namespace isorun::compiler::kernel
