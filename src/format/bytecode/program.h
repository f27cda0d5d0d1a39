#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/scalar.h"

/// The portable form of a kernel, which the `vm` and `sim` devices interpret: Kernel IR, flattened to jumps over a
/// frame of registers.
namespace isorun::bytecode {

/// Changes with any change to the layout or meaning of what is declared here.
inline constexpr uint32_t kVersion = 1;

/// A byte offset in the frame, where the lanes of a value lie one after another.
using Register = uint32_t;

/// `data`, `a`, `b` and `c` are the registers of an Instruction. Positions and counters have Program::index_type. An
/// operation without a comment is that of Kernel IR, with its operands in `a`, `b` and `c` and its result in `data`.
enum class Opcode : uint8_t {
  Constant,
  Argument,
  GroupId,
  ThreadId,
  Lanewise,  ///< data = scalar(a, b, c) on each lane. A Bitcast is a copy.
  /// As Lanewise, but `a` has one lane: a splat (Bitcast), a choice of whole vectors (Select), or the step of a
  /// contraction (MulAdd).
  Broadcast,

  Load,     ///< data = the elements of `memory` from a + b on, under the mask c. `number` divides a + b.
  Store,    ///< The reverse.
  Gather,   ///< data = the elements of `memory` at the lanes of a, under the mask c.
  Scatter,  ///< The reverse, from the first lane to the last.
  Atomic,

  Jump,        ///< Continues at instruction `number`.
  JumpIf,      ///< Jumps if a is true.
  JumpUnless,  ///< Jumps if a is false.
  EnterLoop,   ///< data = 0, and jumps unless data < a.
  NextLoop,    ///< data += 1, and jumps if data < a.

  // Workgroups only.
  Barrier,
  ShuffleXor,
  AsyncCopy,  ///< Of `lanes` elements, to position a of `memory` from position b of memory `number`.
  AsyncCommit,
  AsyncWait,
  MatrixLoad,
  MatrixMultiply,  ///< `operand_type` is that of a, and of b unless that is I8.
  GridWait,
  /// For these three `number` is a MatrixForm. A thread's lanes are its run of the matrix in row-major order.
  CooperativeLoad,
  CooperativeStore,     ///< Of `data`.
  CooperativeMultiply,  ///< `operand_type` is that of a and b.
  WarpgroupMultiply,    ///< `operand_type` is that of a, and `number` is a WarpgroupForm.
  WarpgroupWait,
  NativeExp2,
  NativeMax,
  PhaseInit,    ///< `number` is the count of arrivals.
  PhaseArrive,  ///< `number` is the bytes to expect, and `lanes` is 2 if it arrives in both groups of a pair.
  PhaseWait,
  TensorCopy,    ///< `number` is a BoxSource, and `lanes` counts the coordinates.
  HalvesMulAdd,  ///< `operand_type` is that of a.
};

/// The sizes of the cooperative matrix in `data`, with the K of a product or the order of an access.
struct MatrixForm {
  uint8_t rows = 0;
  uint8_t columns = 0;
  uint8_t k = 0;
  bool by_columns = false;

  static MatrixForm of(int64_t number);
  int64_t number() const { return rows | columns << 8 | k << 16 | int{by_columns} << 24; }
};

/// See Kernel IR's WarpgroupMultiply. The lowest byte of its number has no meaning.
struct WarpgroupForm {
  int k_bytes = 128;
  bool has_first_in_registers = false;
  std::array<int, 2> panel_pitch = {0, 0};
  /// Of operands of 8 bits: the type of the second.
  DType second_type = {};

  static WarpgroupForm of(int64_t number) {
    const auto field = [&](int first, int bits) { return static_cast<int>(number >> first & ((1 << bits) - 1)); };
    return {
        128 - 32 * field(8, 2), field(10, 1) != 0, {field(16, 20), field(36, 20)}, static_cast<DType>(field(56, 7))};
  }
  int64_t number() const {
    return (128 - k_bytes) / 32 << 8 | int{has_first_in_registers} << 10 | int64_t{panel_pitch[0]} << 16 |
           int64_t{panel_pitch[1]} << 36 | static_cast<int64_t>(second_type) << 56;
  }
};

/// See Kernel IR's TensorCopy. Groups run one at a time, so each fetches its own boxes.
struct BoxSource {
  uint32_t map = 0;
  uint32_t barriers = 0;

  static BoxSource of(int64_t number) { return {static_cast<uint32_t>(number), static_cast<uint32_t>(number >> 32)}; }
  int64_t number() const { return map | int64_t{barriers} << 32; }
};

inline bool is_jump(Opcode op) { return op >= Opcode::Jump && op <= Opcode::NextLoop; }
inline bool needs_workgroups(Opcode op) { return op >= Opcode::Barrier; }

struct Instruction {
  Opcode op = Opcode::Constant;
  ScalarOp scalar = ScalarOp::Add;
  /// The element type of `data`.
  DType type = DType::U8;
  /// The element type of the last operand.
  DType operand_type = DType::U8;
  uint32_t lanes = 1;
  /// 0 where there is no mask, else 1 or `lanes`.
  uint32_t mask_lanes = 0;
  /// A place in Program::memories.
  uint32_t memory = 0;
  Register data = 0;
  Register a = 0;
  Register b = 0;
  Register c = 0;
  int64_t number = 0;
};

enum class Space : uint8_t { Global, Shared, Private };

struct Memory {
  Space space = Space::Global;
  DType element = DType::F32;
  bool written = false;
  bool constant = false;
  /// Of Shared and Private memory.
  int64_t elements = 0;
};

struct Program {
  DType index_type = DType::I64;
  uint32_t threads = 1;
  uint32_t argument_count = 0;
  uint32_t frame_bytes = 0;
  /// The instructions before this one only compute from constants and arguments, and their results are never
  /// overwritten. So they need to run only once for all the groups that use one frame.
  uint32_t entry = 0;
  /// The Global ones, in this order, are the launch's buffers.
  std::vector<Memory> memories;
  /// A group ends by running off the end.
  std::vector<Instruction> instructions;
};

/// What an instruction keeps in one of its registers. No lanes if it does not use that register.
struct Operand {
  DType type = DType::U8;
  uint32_t lanes = 0;
};

/// For `data`, `a`, `b` and `c`.
std::array<Operand, 4> operands_of(const Instruction& instruction, DType index_type);

/// The same bytes on every machine.
Bytes encode(const Program& program);

/// Throws a UserError that names `kernel` unless `image` is of this version and every register, memory, argument, jump
/// and type in it is valid. Interpreters then need to check only positions in memory.
Program decode(std::span<const std::byte> image, std::string_view kernel);

}  // namespace isorun::bytecode
