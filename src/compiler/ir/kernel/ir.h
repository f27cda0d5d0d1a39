#pragma once

#include <string>
#include <variant>
#include <vector>

#include <array>
#include "base/function_ref.h"
#include "base/hash.h"
#include "base/scalar.h"
#include "format/target/matrix_instructions.h"

/// Kernel IR: one device function in structured SSA, with explicit vectors.
///
/// A launch runs a number of groups, in any order and with no way to wait for one another. On a target with workgroups
/// each has `threads` threads; elsewhere a group is one task for one thread.
namespace isorun::compiler::kernel {

/// A cooperative matrix: one that a subgroup's threads hold between them, in a layout that only the device knows.
struct Matrix {
  /// Its place in a multiplication.
  enum class Role : uint8_t { None, Left, Right, Accumulator };

  Role role = Role::None;
  uint8_t rows = 0;
  uint8_t columns = 0;

  bool operator==(const Matrix&) const = default;
};

/// A scalar, or a vector of any number of lanes. The element is never Index: positions have Kernel::index_type.
struct Type {
  DType element = DType::F32;
  int lanes = 1;
  /// With a role, the lanes are one thread's equal share of that matrix. Only Constant, the Cooperative operations and
  /// control flow give or take such a value.
  Matrix matrix = {};

  bool is_matrix() const { return matrix.role != Matrix::Role::None; }
  bool operator==(const Type&) const = default;
};

/// A place in Kernel::types.
struct Value {
  int32_t id = -1;

  bool defined() const { return id >= 0; }
  bool operator==(const Value&) const = default;
};

using Values = std::vector<Value>;

enum class Space : uint8_t {
  Global,   ///< A buffer given at launch. It overlaps no other that the kernel writes.
  Shared,   ///< One for each group, uninitialised. Without workgroups it is the task's scratch, and may be megabytes.
  Private,  ///< One for each thread, uninitialised and small.
};

/// Every memory starts at a multiple of this many bytes, or of 16 if it is Shared or Private on a GPU.
inline constexpr int kBufferAlignment = 64;

/// A flat array, addressed in elements.
struct Memory {
  Space space = Space::Global;
  DType element = DType::F32;
  /// Of Shared and Private memory.
  int64_t elements = 0;
  /// Of Global memory: whether the kernel stores to it.
  bool written = false;
  /// Of Global memory: whether it is a weight, which no kernel ever writes.
  bool constant = false;
  /// Of Shared memory: whether it may lie over the previous Shared memory, whose last use is a barrier before its
  /// first.
  bool overlays = false;
};

// Attributes: what an instruction knows at compile time, beside its scalar operation and its memory.

struct Literal {
  Bits bits = 0;
};

/// A place in Kernel::arguments.
struct ArgumentNumber {
  int number = 0;
};

struct FirstLane {
  int lane = 0;
};

/// A power of two that divides a scalar position, or 0.
struct Alignment {
  int elements = 1;
};

struct CacheLevel {
  int level = 2;
  /// On a CPU: the line will be written, so other cores should give it up.
  bool is_for_writing = false;
};

/// An ordered atomic orders the thread's other Global accesses before and after it, for the whole device.
struct Ordering {
  bool is_ordered = true;
};

/// How often the emitter is asked to unroll a loop; 0 or 1 for not at all.
struct Unroll {
  int times = 0;
};

struct XorDistance {
  int threads = 1;
};

struct CopySource {
  int memory = -1;
  int elements = 0;
  /// A hint that what lies around the source will soon be copied too.
  bool streams = false;
};

/// How many asynchronous operations may still be unfinished after a wait.
struct InFlight {
  int most = 0;
};

/// Whether the lines in memory are a matrix's columns, and not its rows.
struct Orientation {
  bool is_transposed = false;
};

/// A WarpgroupMultiply. An operand in memory has lines along K if its pitch is 0. Otherwise it has a line for each K,
/// cut into panels that start so many elements apart.
struct WarpgroupForm {
  MatrixInstruction instruction;
  std::array<int, 2> panel_pitch = {0, 0};
};

/// What some devices do in one instruction, and the scalar operations do slowly or with other bits.
struct NativeFunction {
  enum class Kind : uint8_t {
    Exp2,    ///< Within 2 units in the last place, or on Vulkan 3 + 2|x|. A subnormal result may be 0.
    Max,     ///< Passes over a NaN.
    ToBf16,  ///< Gives the bits of a Cast to BF16, as U16. Only legalisation makes it.
    /// a * b + c in two lanes of F16, rounded once. Each operand is a U32 that holds two; `a` may also be two lanes.
    HalvesMulAdd,
    /// (table, words): each byte of the U32 `words`, which is below 16, becomes that lane of the U8 `table`.
    PickBytes,
    /// Within 3 units in the last place. It may be 0 where the divisor is above 2^126, or the result subnormal.
    Divide,
  };
  Kind kind = Kind::Exp2;
};

/// The arrivals that each phase of a transaction barrier waits for.
struct Arrivals {
  int count = 1;
};

struct Arrival {
  /// What tensor copies must also have brought before the phase ends.
  int bytes = 0;
  /// Whether it arrives in both groups of a pair.
  bool is_paired = false;
};

struct BoxSource {
  /// A place in Kernel::tensor_maps.
  int map = 0;
  /// The Shared memory of the transaction barrier.
  int barriers = -1;
  /// 0 or 1 if both groups of a pair make this same copy. That one of them then fetches the box for both.
  int fetcher = -1;
};

struct RegisterCount {
  int registers = 0;
};

struct TileRegister {
  int number = 0;
  /// For a load: the lines will not be needed again soon, and should not displace others from the first-level cache.
  bool is_streamed = false;
};

/// Three different tile registers.
struct TileProduct {
  MatrixInstruction instruction;
  int sums = 0;
  int left = 0;
  int right = 0;
};

using Attribute = std::variant<std::monostate, Literal, ArgumentNumber, FirstLane, Alignment, CacheLevel, Ordering,
                               Unroll, XorDistance, CopySource, InFlight, Orientation, MatrixInstruction, WarpgroupForm,
                               NativeFunction, Arrivals, Arrival, BoxSource, RegisterCount, TileRegister, TileProduct>;

/// Operands are listed in order, in brackets. `scalar` and `memory` are fields of Instruction, and a name in braces is
/// the attribute that the operation must have.
enum class Op : uint8_t {
  // Pure.
  Constant,  ///< {Literal} in every lane.
  Argument,  ///< {ArgumentNumber}. A 64-bit one may be read as two U32 lanes, the low one first.
  GroupId,
  ThreadId,    ///< Within the group. Consecutive runs of Target::subgroup_size threads are subgroups.
  HiddenZero,  ///< An I32 zero of which the driver's compiler knows no bit. Only for CUDA, Vulkan and Metal.
  Scalar,      ///< `scalar` on each lane. All operands have the result's lanes, but Select's condition may have one.
  Splat,       ///< (scalar) in every lane.
  Build,       ///< (scalars or vectors...) end to end.
  Extract,     ///< {FirstLane} (vector): as many lanes as the result has.

  /// {Alignment} (position[, mask]) from `memory`. A scalar position reads consecutive elements, and a vector position
  /// gathers. The Bool mask has one lane or the result's. Lanes that are masked off touch no memory and give zero.
  Load,
  Store,     ///< {Alignment} (position, value[, mask]), as Load.
  Prefetch,  ///< {CacheLevel} (position): a hint for level 1 or 2, allowed out of bounds.
  /// {Ordering} (position, value): applies `scalar` (Add, Min, Max, And or Or) to one 32-bit integer and gives the old
  /// value.
  Atomic,

  /// {Unroll} (count, initial...): blocks[0](i, carried...) for i from 0 below count; its `yields` are carried on, and
  /// the last
  /// become the results.
  For,
  /// (initial...): blocks[0](carried...) yields a Bool and the next carried values. It runs again while that is true,
  /// so it runs at least once. The results are the last values yielded.
  Repeat,
  If,  ///< (condition): the results are the `yields` of blocks[0] if it holds, else of blocks[1].

  // Workgroups only. Barrier needs every thread of the group to reach it, and the subgroup operations every thread of
  // the subgroup.
  Barrier,  ///< Also makes the group's earlier stores, Shared and Global, visible to the group.
  /// {XorDistance} (value): that of the thread whose place in the subgroup is this one's XOR the distance. Any scalar
  /// type.
  ShuffleXor,
  /// {CopySource} (shared position, global position[, mask]): starts copying 4, 8 or 16 bytes, aligned to that,
  /// to `memory`; zeros where the scalar mask is false.
  AsyncCopy,
  AsyncCommit,  ///< Closes the thread's present batch of copies.
  AsyncWait,    ///< {InFlight}: waits for the thread's closed batches.
  /// {Orientation} (position): PTX's ldmatrix. Reads 1, 2 or 4 matrices of 8x8 16-bit elements from Shared `memory`.
  /// Thread 8j + r gives the position of row r of matrix j. Lanes 2j and 2j + 1 of thread t get row t / 4, columns
  /// 2(t % 4) and the next, of matrix j, or of its transpose. Two bytes stand for one element, and are not transposed.
  /// Under the feature matrix-fragments, the result is a first operand of MatrixMultiply, and two more operands say
  /// where that lies, as for CooperativeLoad.
  MatrixLoad,
  /// {MatrixInstruction} (a, b, c): PTX's mma.sync.m16n8k16.row.col with its fragment layouts, for F16 or BF16 `a` (8
  /// lanes) and `b` (4), and F32 `c` and result (4). F32 operands have the same layouts, and are cut to TF32. With
  /// 8-bit
  /// integers two lanes stand for one, K is 32, and the sums are I32.
  MatrixMultiply,
  /// {Orientation} (position, pitch): a cooperative matrix from Shared or Global `memory`, whose elements are of its
  /// size. Its lines
  /// start `pitch` elements apart. Both operands are the same in the whole
  /// subgroup, and multiples of 16 bytes.
  CooperativeLoad,
  CooperativeStore,     ///< {Orientation} (position, pitch, matrix), as CooperativeLoad.
  CooperativeMultiply,  ///< {MatrixInstruction} (left, right, accumulators): accumulators + left x right.
  /// {WarpgroupForm} (a, b, accumulators): Hopper's wgmma. Each run of 128 threads starts to add to its `accumulators`
  /// the product of two matrices of 8- or 16-bit elements in `memory`, the first Shared one, from multiples of 1,024
  /// bytes. M is 64, N is twice the lanes of `accumulators`, and K is a multiple of 32 bytes up to a line. A line has
  /// 128 bytes in runs of 16, and run j of line i lies at place j XOR i % 8. Lines of 8-bit elements lie along K. Each
  /// subgroup holds 16 rows as a row of MatrixMultiply's results. A 16-bit `a` may also be a row of that operation's
  /// first operands, in registers. Until a WarpgroupWait has seen it finish, the operands must not change, and only
  /// Warpgroup operations may take the result.
  WarpgroupMultiply,
  WarpgroupWait,  ///< {InFlight} (accumulators): waits for the threads' multiplications, and gives them back.
  // Transaction barriers: PTX's mbarrier, each a U64 of Shared `memory`. A barrier goes through phases, numbered from
  // 0.
  PhaseInit,    ///< {Arrivals} (position). A Barrier must lie between this and any use.
  PhaseArrive,  ///< {Arrival} (position): one arrival for each thread that does it.
  /// (position, phase): waits for the end of that phase, which may be -1. The phase before it must be known to have
  /// ended, and the one after must not be able to.
  PhaseWait,
  /// {BoxSource} (position, barrier's position, coordinates): one thread starts to copy a box of a tensor to `memory`,
  /// with zeros for what lies outside. It arrives as lines for WarpgroupMultiply, which alone may read it, and counts
  /// towards the barrier's present phase.
  TensorCopy,
  SetRegisters,  ///< {RegisterCount}: a hint that each thread of the warpgroup needs so many from here on.
  /// Waits for all earlier launches. A kernel that has it may start early, and until then reads only constant memory.
  GridWait,
  GridRelease,  ///< Lets the next launch start, if it has a GridWait.

  /// {NativeFunction} (values), F32 unless it says otherwise. PickBytes is for targets that `picks_bytes`, Exp2 and
  /// Divide for all GPUs, and the rest for those with MatrixMultiply. ToBf16 is also for x86-64 with `avx512bf16`.
  Native,

  // On any target.
  /// {MatrixInstruction} (a, b, accumulators): adds to each lane of `accumulators` the dot product of `a`, which is two
  /// I16, two BF16 or four 8-bit integers, with the next as many lanes of `b`. Nothing saturates, and subnormals may
  /// count as zeros. Without workgroups `b` may also be U32, one for each accumulator, and `a` may then be several
  /// fours of bytes, with such a run of `b` for each. One four of bytes that `needs_small_pairs` may have a fourth
  /// operand, a U32 for each accumulator. Its low and high halves are I16 that multiply the first and the second pair.
  DotProduct,

  // Tile registers, without workgroups. Within a kernel, each register always holds elements of one type.
  TileZero,   ///< {TileRegister}
  TileLoad,   ///< {TileRegister} (position, pitch): from lines of `memory` that start `pitch` elements apart.
  TileStore,  ///< {TileRegister} (position, pitch), as TileLoad, to Shared `memory`.
  /// {TileProduct}: adds to each line i of `sums`, for each line j of `right`, the DotProduct of the j-th 32 bits of
  /// line i of `left` with that line.
  TileMultiply,
};

std::string_view to_string(Op op);
/// Whether an instruction may be moved, merged with its twin or dropped.
bool is_pure(Op op);
/// Whether it has one result. Control flow has any number.
bool has_result(Op op);
bool takes_attribute(Op op, const Attribute& attribute);
Hash hash_of(const Attribute& attribute);

struct Block;

struct Instruction {
  Op op = Op::Constant;
  ScalarOp scalar = ScalarOp::Add;
  /// A place in Kernel::memories.
  int memory = -1;
  Attribute attribute;
  Values operands;
  Values results;
  std::vector<Block> blocks;

  template <typename Kind>
  const Kind& get() const {
    return std::get<Kind>(attribute);
  }
};

/// A block sees the values defined before it in the blocks around it.
struct Block {
  Values parameters;
  std::vector<Instruction> instructions;
  Values yields;
};

struct Kernel {
  /// Says what the kernel is, for profilers: "contract_6x16". Emitters make it unique.
  std::string name;
  int threads = 1;
  DType index_type = DType::I64;
  /// The Global ones, in this order, are the launch's buffers.
  std::vector<Memory> memories;
  /// The launch's scalars, each passed as Bits.
  std::vector<DType> arguments;
  std::vector<TensorMap> tensor_maps;
  /// Whether groups 2i and 2i + 1 run side by side. A Barrier then waits for both, and the body must end with one.
  bool is_paired = false;
  std::vector<Type> types;
  Block body;

  const Type& type(Value value) const { return types[value.id]; }
};

std::string to_string(const Type& type);
std::string to_string(const Kernel& kernel);

/// Equal for kernels that differ at most in name.
Hash hash_of(const Kernel& kernel);

/// Throws an InternalError if `kernel` breaks a rule stated here.
void verify(const Kernel& kernel);

/// Whether `matches` holds of an instruction of `block`, or of any block in it.
bool any_instruction(const Block& block, FunctionRef<bool(const Instruction&)> matches);
bool has_operation(const Block& block, Op op);

/// Removes pure instructions and loads whose results are unused.
void remove_dead_code(Kernel& kernel);

}  // namespace isorun::compiler::kernel
