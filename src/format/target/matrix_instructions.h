#pragma once

#include "format/target/target.h"
#include "format/target/tensor_map.h"

/// The instructions with which a target multiplies small matrices. Files store them as features; the compiler sees them
/// as descriptors.
namespace isorun {

namespace feature {
inline constexpr std::string_view kWgmma = "wide-matrix";       ///< WarpgroupMultiply and WarpgroupWait.
inline constexpr std::string_view kTensorCopy = "tensor-copy";  ///< TensorCopy, its barriers, and pairs of groups.
inline constexpr std::string_view kPackedDot = "packed-dot";    ///< DotProduct of four I8, on Vulkan and AMD's GPUs.
}  // namespace feature

/// The bits of an F32 operand that MatrixMultiply reads.
inline constexpr uint32_t kTf32Bits = 0xffffe000;

/// The 32-bit registers that the threads of a multiprocessor share.
inline constexpr int kUnitRegisters = 65536;

/// The threads of a warpgroup, and the M of one WarpgroupMultiply.
inline constexpr int kWarpgroupThreads = 128;
inline constexpr int kWgmmaM = 64;

/// A thread's tile registers, and the shape of each.
inline constexpr int kTileRegisters = 8;
inline constexpr int kTileLines = 16;
inline constexpr int kTileLineBytes = 64;

/// The longest K of one WarpgroupMultiply, which is a line of a tile.
inline int line_elements(DType type) { return kLineBytes / byte_size(type); }
/// Whether one with `n` columns can be assembled for a group of `threads`. It must fit the registers that each thread
/// starts with, whatever SetRegisters asks for.
inline bool fits_warpgroup_registers(int n, int threads) { return (n / 2 + 32) * threads <= kUnitRegisters; }
/// The least K of NVIDIA's matrix instructions.
inline int least_k(DType type) { return byte_size(type) == 1 ? 32 : 16; }
inline bool is_byte(DType type) { return type == DType::I8 || type == DType::U8; }
inline bool is_matrix_fp8(DType type) { return type == DType::F8E4M3FN || type == DType::F8E5M2; }
/// The type in which matrix units sum products of `type`.
inline DType accumulator_for(DType type) { return is_integer(type) ? DType::I32 : DType::F32; }

/// An m by k matrix times a k by n one.
struct MatrixShape {
  int m = 16;
  int n = 16;
  int k = 16;

  bool operator==(const MatrixShape&) const = default;
};

/// Who holds the operands, and so which operation of Kernel IR it is.
enum class MatrixUnit : uint8_t {
  DotProduct,   ///< One thread, with m = 1 and a lane for each n.
  Warp,         ///< A subgroup, in fragments of a known layout: PTX's mma.sync.
  Warpgroup,    ///< Four subgroups, with operands in shared memory: PTX's wgmma. Any multiple of 8 up to n will do.
  Cooperative,  ///< A subgroup, in a layout that only the device knows.
  Tile,         ///< One thread, in registers of its own that hold a matrix each: Intel's AMX.
};

/// accumulator += lhs x rhs
struct MatrixInstruction {
  MatrixUnit unit = MatrixUnit::Warp;
  MatrixShape shape;
  DType lhs = DType::F16;
  DType rhs = DType::F16;
  DType accumulator = DType::F32;
  /// Whether it is right only if the first two products of all the fours, and the last two, have a sum that fits I16.
  bool needs_small_pairs = false;

  bool operator==(const MatrixInstruction&) const = default;
};

std::vector<MatrixInstruction> matrix_instructions(const Target& target);

std::optional<MatrixInstruction> find_matrix_instruction(const Target& target, MatrixUnit unit, DType lhs, DType rhs,
                                                         bool needs_small_pairs = false);

/// The n of the target's DotProduct for these types; 0 if it has none.
int dot_product_lanes(const Target& target, DType lhs, DType rhs, bool needs_small_pairs = false);

/// Whether the target has the native function PickBytes, for as many words as its DotProduct has lanes.
bool picks_bytes(const Target& target);

/// Whether a GPU has an instruction of any unit for 8-bit integers of type `lhs` times I8.
bool multiplies_bytes(const Target& target, DType lhs);

/// The shape in which `target` multiplies cooperative matrices of `operands`, if it does.
std::optional<MatrixShape> cooperative_shape(const Target& target, DType operands);

/// The feature of multiplying cooperative matrices of `operands`, as in "cooperative-f16-16x16x16". A target
/// has at most one for each type.
std::string cooperative_feature(DType operands, const MatrixShape& shape);

/// "m16n8k16.f16.f16.f32"
std::string to_string(const MatrixInstruction& instruction);

}  // namespace isorun
