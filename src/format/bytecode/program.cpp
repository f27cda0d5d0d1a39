#include "format/bytecode/program.h"

#include <bit>
#include <cstring>

#include "base/error.h"
#include "format/bytecode/lanes.h"
#include "format/target/matrix_instructions.h"

namespace isorun::bytecode {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint32_t kMagic = 0x43425349;  // "ISBC"
constexpr uint32_t kMaxThreads = 1024;
/// Keeps the frames of a whole workgroup addressable by a Register.
constexpr uint64_t kMaxFrameBytes = uint64_t{1} << 30;
constexpr int64_t kMaxLocalElements = int64_t{1} << 32;

/// The layout of an image, stated once for both directions.
template <typename Stream, typename AnyProgram>
void transfer(Stream& stream, AnyProgram& program) {
  stream.fields(program.index_type, program.threads, program.argument_count, program.frame_bytes, program.entry);
  stream.length(program.memories);
  for (auto& m : program.memories) stream.fields(m.space, m.element, m.written, m.constant, m.elements);
  stream.length(program.instructions);
  for (auto& i : program.instructions) {
    stream.fields(i.op, i.scalar, i.type, i.operand_type, i.lanes, i.mask_lanes, i.memory, i.data, i.a, i.b, i.c,
                  i.number);
  }
}

struct Writer {
  std::vector<std::byte> bytes;

  void write(std::span<const std::byte> field) { bytes.insert(bytes.end(), field.begin(), field.end()); }
  void fields(const auto&... values) { (write(std::as_bytes(std::span(&values, 1))), ...); }
  void length(const auto& items) { fields(static_cast<uint32_t>(items.size())); }
};

class Reader {
 public:
  Reader(std::span<const std::byte> image, std::string_view kernel) : rest_(image), kernel_(kernel) {}

  void require(bool condition, std::string_view fault) const {
    if (!condition) user_error("the bytecode of kernel {} is damaged ({}); compile the model again", kernel_, fault);
  }

  bool at_end() const { return rest_.empty(); }
  void fields(auto&... values) { (read(values), ...); }

  void length(auto& items) {
    uint32_t count = 0;
    read(count);
    require(count <= rest_.size(), "it is cut short");
    items.resize(count);
  }

 private:
  void read(auto& value) {
    require(sizeof value <= rest_.size(), "it is cut short");
    std::memcpy(&value, rest_.data(), sizeof value);
    rest_ = rest_.subspan(sizeof value);
  }

  void read(bool& value) {
    uint8_t byte = 0;
    read(byte);
    value = byte != 0;
  }

  std::span<const std::byte> rest_;
  std::string_view kernel_;
};

bool is_valid(DType type) { return static_cast<int>(type) < kDTypeCount; }
bool is_below(int64_t number, uint64_t limit) { return static_cast<uint64_t>(number) < limit; }

bool is_valid_access(const Instruction& access, const Program& program) {
  if (access.memory >= program.memories.size()) return false;
  const Memory& memory = program.memories[access.memory];
  if (memory.element != access.type && access.op != Opcode::WarpgroupMultiply) return false;
  const bool writable = memory.space != Space::Global || memory.written;
  switch (access.op) {
    case Opcode::Load: return access.number >= 1;
    case Opcode::Store: return access.number >= 1 && writable;
    case Opcode::Scatter: return writable;
    case Opcode::Atomic:
      return writable && access.lanes == 1 && (access.type == DType::I32 || access.type == DType::U32) &&
             is_atomic(access.scalar);
    case Opcode::AsyncCopy: {
      if (!is_below(access.number, program.memories.size())) return false;
      const Memory& source = program.memories[access.number];
      return memory.space == Space::Shared && source.space == Space::Global &&
             byte_size(source.element) == byte_size(access.type) && access.mask_lanes <= 1 &&
             access.lanes <= 16 / byte_size(access.type);
    }
    case Opcode::WarpgroupMultiply: {
      const WarpgroupForm form = WarpgroupForm::of(access.number);
      const DType type = access.operand_type;
      const bool are_bytes =
          is_valid(form.second_type) && !form.has_first_in_registers && form.panel_pitch == std::array{0, 0} &&
          (is_byte(type) ? is_byte(form.second_type) : is_matrix_fp8(type) && is_matrix_fp8(form.second_type));
      return memory.space == Space::Shared && byte_size(memory.element) == byte_size(type) &&
             (is_half(type) || are_bytes) && access.type == accumulator_for(type) && access.lanes % 4 == 0 &&
             access.lanes <= 128;
    }
    case Opcode::MatrixLoad: {
      const uint64_t bytes = uint64_t{access.lanes} * byte_size(access.type);
      return memory.space == Space::Shared && byte_size(access.type) <= 2 && bytes <= 16 && bytes % 4 == 0;
    }
    default: return true;
  }
}

bool is_shared(uint32_t memory, const Program& program) {
  return memory < program.memories.size() && program.memories[memory].space == Space::Shared;
}

bool is_valid_cooperation(const Instruction& instruction, const Program& program) {
  const MatrixForm form = MatrixForm::of(instruction.number);
  if (form.rows == 0 || form.columns == 0 || instruction.lanes > form.rows * form.columns) return false;
  if (instruction.op == Opcode::CooperativeMultiply) {
    const uint32_t products = instruction.lanes * form.k;
    const DType type = instruction.operand_type;
    return instruction.type == accumulator_for(type) && (is_half(type) || is_byte(type)) && products > 0 &&
           products % form.rows == 0 && products % form.columns == 0;
  }
  if (instruction.memory >= program.memories.size()) return false;
  const Memory& memory = program.memories[instruction.memory];
  return memory.space != Space::Private && byte_size(memory.element) == byte_size(instruction.type) &&
         (instruction.op == Opcode::CooperativeLoad || memory.space == Space::Shared || memory.written);
}

/// Checks all but the registers.
bool is_valid(const Instruction& instruction, const Program& program) {
  if (instruction.op > Opcode::HalvesMulAdd || static_cast<int>(instruction.scalar) >= kScalarOpCount ||
      !is_valid(instruction.type) || !is_valid(instruction.operand_type) || instruction.lanes == 0 ||
      (instruction.mask_lanes > 1 && instruction.mask_lanes != instruction.lanes)) {
    return false;
  }
  if (is_jump(instruction.op)) {
    return instruction.number >= program.entry && instruction.number <= std::ssize(program.instructions);
  }
  switch (instruction.op) {
    case Opcode::Argument: return is_below(instruction.number, program.argument_count);
    case Opcode::Lanewise:
    case Opcode::Broadcast: return lane_function(instruction) != nullptr;
    case Opcode::Load:
    case Opcode::Store:
    case Opcode::Gather:
    case Opcode::Scatter:
    case Opcode::Atomic:
    case Opcode::AsyncCopy:
    case Opcode::WarpgroupMultiply:
    case Opcode::MatrixLoad: return is_valid_access(instruction, program);
    case Opcode::ShuffleXor:
    case Opcode::WarpgroupWait:
    case Opcode::AsyncWait: return instruction.number >= 0;
    case Opcode::NativeExp2:
    case Opcode::NativeMax: return instruction.type == DType::F32;
    case Opcode::HalvesMulAdd:
      return instruction.type == DType::F16 && instruction.lanes == 2 &&
             (instruction.operand_type == DType::F16 || instruction.operand_type == DType::U32);
    case Opcode::MatrixMultiply:
      return is_half(instruction.operand_type) || is_byte(instruction.operand_type) ||
             instruction.operand_type == DType::F32;
    case Opcode::PhaseInit:
    case Opcode::PhaseArrive:
    case Opcode::PhaseWait: return is_shared(instruction.memory, program) && is_below(instruction.number, INT32_MAX);
    case Opcode::TensorCopy:
      return is_shared(instruction.memory, program) && is_shared(BoxSource::of(instruction.number).barriers, program);
    case Opcode::CooperativeLoad:
    case Opcode::CooperativeStore:
    case Opcode::CooperativeMultiply: return is_valid_cooperation(instruction, program);
    default: return true;
  }
}

bool registers_fit(const Instruction& instruction, const Program& program) {
  const std::array registers = {instruction.data, instruction.a, instruction.b, instruction.c};
  const std::array<Operand, 4> operands = operands_of(instruction, program.index_type);
  for (size_t i = 0; i < registers.size(); ++i) {
    const uint64_t size = byte_size(operands[i].type);
    if (registers[i] % size != 0 || registers[i] + operands[i].lanes * size > program.frame_bytes) return false;
  }
  return true;
}

void verify(const Program& program, const Reader& reader) {
  reader.require(program.index_type == DType::I32 || program.index_type == DType::I64, "bad index type");
  reader.require(program.threads >= 1 && program.threads <= kMaxThreads, "bad thread count");
  reader.require(program.frame_bytes <= kMaxFrameBytes / program.threads, "too many registers");
  reader.require(program.entry <= program.instructions.size(), "bad entry");
  for (const Memory& memory : program.memories) {
    reader.require(
        memory.space <= Space::Private && is_valid(memory.element) && is_below(memory.elements, kMaxLocalElements),
        "bad memory");
  }
  for (size_t i = 0; i < program.instructions.size(); ++i) {
    const Instruction& instruction = program.instructions[i];
    const bool in_place = i >= program.entry || instruction.op <= Opcode::Broadcast;
    if (in_place && is_valid(instruction, program) && registers_fit(instruction, program)) continue;
    reader.require(false, format("instruction {} is invalid", i));
  }
}

}  // namespace

MatrixForm MatrixForm::of(int64_t number) {
  const auto byte = [&](int place) { return static_cast<uint8_t>(number >> 8 * place); };
  return {byte(0), byte(1), byte(2), byte(3) != 0};
}

std::array<Operand, 4> operands_of(const Instruction& instruction, DType index_type) {
  const Operand none;
  const Operand data{instruction.type, instruction.lanes};
  const Operand element{instruction.type, 1};
  const Operand index{index_type, 1};
  const Operand mask{DType::Bool, instruction.mask_lanes};
  switch (instruction.op) {
    case Opcode::Constant:
    case Opcode::Argument: return {data};
    case Opcode::GroupId:
    case Opcode::ThreadId: return {index};
    case Opcode::Lanewise:
    case Opcode::Broadcast: {
      const Operand input{instruction.operand_type, instruction.lanes};
      const Operand first{instruction.scalar == ScalarOp::Select ? DType::Bool : input.type,
                          instruction.op == Opcode::Broadcast ? 1 : input.lanes};
      const int count = arity(instruction.scalar);
      return {data, first, count > 1 ? input : none, count > 2 ? input : none};
    }
    case Opcode::Load:
    case Opcode::Store: return {data, index, index, mask};
    case Opcode::Gather:
    case Opcode::Scatter: return {data, Operand{index_type, instruction.lanes}, none, mask};
    case Opcode::Atomic: return {element, index, element};
    case Opcode::JumpIf:
    case Opcode::JumpUnless: return {none, Operand{DType::Bool, 1}};
    case Opcode::EnterLoop:
    case Opcode::NextLoop: return {index, index};
    case Opcode::ShuffleXor: return {element, element};
    case Opcode::AsyncCopy: return {none, index, index, mask};
    case Opcode::MatrixLoad: return {data, index};
    case Opcode::WarpgroupMultiply: {
      const WarpgroupForm form = WarpgroupForm::of(instruction.number);
      return {data,
              form.has_first_in_registers ? Operand{instruction.operand_type, static_cast<uint32_t>(form.k_bytes / 4)}
                                          : index,
              index, data};
    }
    case Opcode::NativeExp2: return {data, data};
    case Opcode::NativeMax: return {data, data, data};
    case Opcode::HalvesMulAdd: {
      const Operand word{DType::U32, 1};
      return {data, instruction.operand_type == DType::F16 ? data : word, word, word};
    }
    case Opcode::WarpgroupWait: return {data, data};
    case Opcode::MatrixMultiply: {
      const DType type = instruction.operand_type;
      const Operand sums{accumulator_for(type), 4};
      const auto k = static_cast<uint32_t>(least_k(type));
      return {sums, Operand{type, k / 2}, Operand{type, k / 4}, sums};
    }
    case Opcode::PhaseInit:
    case Opcode::PhaseArrive: return {none, index};
    case Opcode::PhaseWait: return {none, index, index};
    case Opcode::TensorCopy: return {none, index, index, Operand{index_type, instruction.lanes}};
    case Opcode::CooperativeLoad:
    case Opcode::CooperativeStore: return {data, index, index};
    case Opcode::CooperativeMultiply: {
      const MatrixForm form = MatrixForm::of(instruction.number);
      const uint32_t products = instruction.lanes * form.k;
      return {data, Operand{instruction.operand_type, products / form.columns},
              Operand{instruction.operand_type, products / form.rows}, data};
    }
    default: return {};
  }
}

Bytes encode(const Program& program) {
  Writer writer;
  writer.fields(kMagic, kVersion);
  transfer(writer, program);
  return Bytes(std::move(writer.bytes));
}

Program decode(std::span<const std::byte> image, std::string_view kernel) {
  Reader reader(image, kernel);
  uint32_t magic = 0;
  uint32_t version = 0;
  reader.fields(magic, version);
  reader.require(magic == kMagic, "it is not bytecode");
  if (version != kVersion) {
    user_error("kernel {} is bytecode of version {}, and this runtime reads version {}; compile the model again",
               kernel, version, kVersion);
  }
  Program program;
  transfer(reader, program);
  reader.require(reader.at_end(), "bytes follow its end");
  verify(program, reader);
  return program;
}

}  // namespace isorun::bytecode
