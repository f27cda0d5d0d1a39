#include <algorithm>
#include <bit>

#include "base/error.h"
#include "compiler/ir/kernel/ir.h"

namespace isorun::compiler::kernel {
namespace {

/// Whether a matrix unit may multiply these types, F32 and 8-bit floats aside.
bool are_factors(DType lhs, DType rhs) { return (lhs == rhs && is_half(lhs)) || (is_byte(lhs) && is_byte(rhs)); }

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
    for (const TensorMap& map : kernel_.tensor_maps) {
      require(map.is_valid() && map.first_scalar + 2 * map.rank() <= std::ssize(kernel_.arguments), "bad tensor map");
    }
    const std::vector<Instruction>& body = kernel_.body.instructions;
    require(!kernel_.is_paired || (!body.empty() && body.back().op == Op::Barrier), "a pair must end with a barrier");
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
    require(takes_attribute(op, instruction.attribute), "has the wrong kind of attribute");
    const size_t blocks = op == Op::If ? 2 : op == Op::For || op == Op::Repeat ? 1 : 0;
    require(instruction.blocks.size() == blocks, "wrong number of blocks");
    if (blocks > 0) {
      const Types expected = check_control(instruction, operands);
      require(define(instruction.results) == expected, "the results differ in type from what is yielded");
      return;
    }
    const Types results = define(instruction.results);
    require(results.size() == (has_result(op) ? 1 : 0), "wrong number of results");
    const Type result = has_result(op) ? results[0] : Type{};
    if (op == Op::CooperativeMultiply) return check_cooperative_multiply(instruction, operands, result);
    if (op == Op::CooperativeLoad || op == Op::CooperativeStore) {
      return check_cooperative_access(instruction, operands, result);
    }
    require(std::ranges::none_of(operands, &Type::is_matrix) && (op == Op::Constant || !result.is_matrix()),
            "cannot give or take a cooperative matrix");
    if (is_pure(op)) {
      check_pure(instruction, operands, result);
    } else if (op == Op::Load || op == Op::Store || op == Op::Prefetch || op == Op::Atomic) {
      check_access(instruction, operands, result);
    } else if (op == Op::DotProduct) {
      check_dot_product(instruction, operands, result);
    } else if (op == Op::TileZero || op == Op::TileLoad || op == Op::TileStore || op == Op::TileMultiply) {
      check_tile(instruction, operands);
    } else {
      check_workgroup(instruction, operands, result);
    }
  }

  const MatrixInstruction& descriptor(const Instruction& instruction, MatrixUnit unit) const {
    require(instruction.get<MatrixInstruction>().unit == unit, "the descriptor is for another unit");
    return instruction.get<MatrixInstruction>();
  }

  void check_dot_product(const Instruction& instruction, const Types& operands, Type result) const {
    const auto& [unit, shape, lhs, rhs, accumulator, is_small] = descriptor(instruction, MatrixUnit::DotProduct);
    const bool has_words = operands.size() == 3 && operands[1].element == DType::U32;
    const bool has_factors =
        operands.size() == 4 && is_small && shape.k == 4 && operands[3] == Type{DType::U32, shape.n};
    require((operands.size() == 3 || has_factors) && byte_size(lhs) == byte_size(rhs) &&
                (is_byte(lhs) || lhs == DType::I16 || lhs == DType::BF16) &&
                (has_words && is_byte(lhs) ? shape.k % 4 == 0 : shape.k * byte_size(lhs) == 4),
            "needs pairs of I16 or BF16, or fours of bytes");
    // Legalisation holds BF16 as U16.
    const auto holds = [](const Type& given, DType type, int lanes) {
      return given == Type{type, lanes} || (type == DType::BF16 && given == Type{DType::U16, lanes});
    };
    require(result == Type{accumulator, shape.n} && operands[2] == result && holds(operands[0], lhs, shape.k) &&
                (has_words ? operands[1].lanes == shape.k * byte_size(lhs) / 4 * shape.n
                           : holds(operands[1], rhs, shape.k * shape.n)),
            "the operands do not match the descriptor");
  }

  void check_tile(const Instruction& instruction, const Types& operands) const {
    const auto exists = [](int tile) { return tile >= 0 && tile < kTileRegisters; };
    const bool has_memory = instruction.op == Op::TileLoad || instruction.op == Op::TileStore;
    require(operands == Types(has_memory ? 2 : 0, index_), "wrong operands");
    if (has_memory) {
      require(memory_at(instruction.memory).space == Space::Shared || instruction.op == Op::TileLoad,
              "needs shared memory");
    }
    if (instruction.op != Op::TileMultiply)
      return require(exists(instruction.get<TileRegister>().number), "no such tile");
    const auto& [multiply, sums, left, right] = instruction.get<TileProduct>();
    require(multiply.unit == MatrixUnit::Tile, "the descriptor is for another unit");
    require(exists(sums) && exists(left) && exists(right) && sums != left && sums != right && left != right,
            "needs three different tiles");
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
    switch (instruction.op) {
      case Op::Constant: return require(operands.empty(), "takes no operands");
      case Op::Argument: {
        const int number = instruction.get<ArgumentNumber>().number;
        require(operands.empty() && number >= 0 && number < std::ssize(kernel_.arguments), "no such argument");
        if (result == Type{DType::U32, 2} && bit_width(kernel_.arguments[number]) == 64) return;
        return require(result == Type{kernel_.arguments[number]}, "the argument has another type");
      }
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
      case Op::Extract: {
        const int number = instruction.get<FirstLane>().lane;
        require(operands.size() == 1 && operands[0].element == result.element, "needs one vector of the same element");
        return require(number >= 0 && number + result.lanes <= operands[0].lanes, "the lanes are out of range");
      }
      case Op::Native:
        if (instruction.get<NativeFunction>().kind == NativeFunction::Kind::PickBytes)
          return require(result.element == DType::U32 && operands == Types{{DType::U8, 16}, result},
                         "needs 16 bytes and words");
        if (instruction.get<NativeFunction>().kind == NativeFunction::Kind::HalvesMulAdd) {
          const auto is_word = [](const Type& type) { return type == Type{DType::U32}; };
          return require(result == Type{DType::F16, 2} && operands.size() == 3 &&
                             (operands[0] == result || is_word(operands[0])) && is_word(operands[1]) &&
                             is_word(operands[2]),
                         "makes two f16 of three pairs");
        }
        if (instruction.get<NativeFunction>().kind == NativeFunction::Kind::ToBf16)
          return require(result.element == DType::U16 && operands == Types{{DType::F32, result.lanes}},
                         "makes u16 of f32");
        return require(
            result.element == DType::F32 &&
                operands == Types(instruction.get<NativeFunction>().kind == NativeFunction::Kind::Exp2 ? 1 : 2, result),
            "needs f32 operands like its result");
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
      return require(instruction.get<CacheLevel>().level == 1 || instruction.get<CacheLevel>().level == 2,
                     "the cache level must be 1 or 2");
    }
    require(op == Op::Load || memory.space != Space::Global || memory.written, "the memory is not marked as written");
    if (op == Op::Atomic) {
      require(result == Type{memory.element} && operands == Types{index_, result}, "needs a position and an element");
      require(is_integer(memory.element) && bit_width(memory.element) == 32, "needs 32-bit integers");
      return require(is_atomic(instruction.scalar), "must be add, min, max, and or or");
    }
    const size_t mask = op == Op::Load ? 1 : 2;
    require(operands.size() == mask || operands.size() == mask + 1, "wrong number of operands");
    const Type data = op == Op::Load ? result : operands[1];
    require(data.element == memory.element, "the data and the memory differ in element type");
    require(operands[0] == index_ || operands[0] == Type{index_.element, data.lanes},
            "a position must have the index type, and one lane or the data's");
    const int alignment = instruction.get<Alignment>().elements;
    require(alignment >= 0 && std::popcount(static_cast<unsigned>(alignment)) <= 1,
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
  }

  void check_cooperative_multiply(const Instruction& instruction, const Types& operands, Type result) const {
    using enum Matrix::Role;
    const auto& [unit, shape, lhs, rhs, accumulator, is_small] = descriptor(instruction, MatrixUnit::Cooperative);
    const auto is = [](Type type, DType element, Matrix::Role role, int rows, int columns) {
      return type.element == element && type.matrix.role == role && type.matrix.rows == rows &&
             type.matrix.columns == columns;
    };
    require(operands.size() == 3 && operands[2] == result && is(result, accumulator, Accumulator, shape.m, shape.n) &&
                is(operands[0], lhs, Left, shape.m, shape.k) && is(operands[1], rhs, Right, shape.k, shape.n),
            "the operands do not match the descriptor");
    require(are_factors(lhs, rhs) && accumulator == accumulator_for(lhs),
            "needs operands of f16 or bf16 and f32 accumulators, or bytes and i32 ones");
  }

  void check_phase_barrier(int memory) const {
    require(memory_at(memory).space == Space::Shared && memory_at(memory).element == DType::U64,
            "needs a barrier in shared u64 memory");
  }

  void check_tensor_copy(const Instruction& copy, const Types& operands) const {
    const auto& [number, barriers, fetcher] = copy.get<BoxSource>();
    check_phase_barrier(barriers);
    require(number >= 0 && number < std::ssize(kernel_.tensor_maps), "no such tensor map");
    const TensorMap& map = kernel_.tensor_maps[number];
    require(
        memory_at(copy.memory).space == Space::Shared && byte_size(memory_at(copy.memory).element) == map.element_bytes,
        "needs shared memory with elements of the tensor's size");
    require(fetcher < (kernel_.is_paired ? 2 : 0), "no such group in a pair");
    require(operands == Types{index_, index_, {index_.element, map.coordinate_count()}},
            "needs two positions and the map's coordinates");
  }

  void check_workgroup(const Instruction& instruction, const Types& operands, Type result) const {
    switch (instruction.op) {
      case Op::ShuffleXor:
        return require(operands == Types{result} && result.lanes == 1 && instruction.get<XorDistance>().threads >= 0,
                       "needs one scalar");
      case Op::AsyncCopy: {
        const Memory& to = memory_at(instruction.memory);
        const Memory& from = memory_at(instruction.get<CopySource>().memory);
        require(to.space == Space::Shared && from.space == Space::Global &&
                    byte_size(to.element) == byte_size(from.element),
                "must copy from global to shared memory with elements of one size");
        const int64_t bytes = int64_t{instruction.get<CopySource>().elements} * byte_size(to.element);
        require(bytes == 4 || bytes == 8 || bytes == 16, "must copy 4, 8 or 16 bytes");
        return require(operands == Types{index_, index_} || operands == Types{index_, index_, kFlag},
                       "needs two positions and at most one scalar mask");
      }
      case Op::MatrixLoad: {
        const Memory& memory = memory_at(instruction.memory);
        const int size = byte_size(memory.element);
        require(memory.space == Space::Shared &&
                    (size == 2 || (size == 1 && !instruction.get<Orientation>().is_transposed)),
                "needs shared 16-bit memory, or bytes that are not transposed");
        require(operands == Types{index_} || operands == Types(3, index_),
                "needs a position, and perhaps a block's place");
        const int bytes = result.lanes * size;
        return require(result.element == memory.element && (bytes == 4 || bytes == 8 || bytes == 16),
                       "must give 4, 8 or 16 bytes of the memory's elements");
      }
      case Op::WarpgroupMultiply: {
        const auto& [multiply, pitches] = instruction.get<WarpgroupForm>();
        const auto& [unit, shape, lhs, rhs, accumulator, is_small] = multiply;
        const auto first = std::ranges::find(kernel_.memories, Space::Shared, &Memory::space);
        require(instruction.memory == first - kernel_.memories.begin() &&
                    byte_size(memory_at(instruction.memory).element) == byte_size(lhs),
                "needs the first shared memory, with elements of the operands' size");
        const bool has_types = are_factors(lhs, rhs) || (is_matrix_fp8(lhs) && is_matrix_fp8(rhs));
        const bool has_pitches = std::ranges::all_of(
            pitches, [&](int pitch) { return is_half(multiply.lhs) ? pitch % 512 == 0 : pitch == 0; });
        require(unit == MatrixUnit::Warpgroup && has_types && has_pitches && shape.m == kWgmmaM &&
                    shape.k % least_k(lhs) == 0 && shape.k <= line_elements(lhs) &&
                    shape.n % (is_byte(lhs) ? 16 : 8) == 0 && shape.n <= 256,
                "there is no such wgmma");
        require(fits_warpgroup_registers(shape.n, kernel_.threads), "the accumulators do not fit a thread's registers");
        const bool fits = operands == Types{index_, index_, result} ||
                          (is_half(lhs) && operands == Types{{lhs, shape.k / 2}, index_, result});
        return require(result == Type{accumulator_for(lhs), shape.n / 2} && fits,
                       "needs two operands, and each thread's share of the accumulators");
      }
      case Op::PhaseInit:
      case Op::PhaseArrive:
      case Op::PhaseWait:
        check_phase_barrier(instruction.memory);
        require(instruction.op != Op::PhaseArrive || kernel_.is_paired || !instruction.get<Arrival>().is_paired,
                "the groups are not paired");
        return require(operands == Types(instruction.op == Op::PhaseWait ? 2 : 1, index_), "has the wrong operands");
      case Op::TensorCopy: return check_tensor_copy(instruction, operands);
      case Op::WarpgroupWait:
        return require(operands == Types{result} && instruction.get<InFlight>().most >= 0, "needs the accumulators");
      case Op::MatrixMultiply: {
        constexpr int kWarp = 32;
        const auto& [unit, shape, lhs, rhs, accumulator, is_small] = descriptor(instruction, MatrixUnit::Warp);
        require((are_factors(lhs, rhs) || (lhs == DType::F32 && rhs == lhs)) && accumulator == accumulator_for(lhs) &&
                    shape == MatrixShape{16, 8, least_k(lhs)},
                "there is no such mma");
        return require(
            result == Type{accumulator, shape.m * shape.n / kWarp} &&
                operands == Types{{lhs, shape.m * shape.k / kWarp}, {rhs, shape.k * shape.n / kWarp}, result},
            "the operands do not match the descriptor");
      }
      case Op::AsyncWait:
        return require(operands.empty() && instruction.get<InFlight>().most >= 0, "takes no operands");
      default: return require(operands.empty(), "takes no operands");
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
