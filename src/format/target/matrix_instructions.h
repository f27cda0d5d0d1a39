#pragma once

#include "format/target/target.h"

/// The instructions with which a target multiplies small matrices. Files store them as features; the compiler sees them
/// as descriptors.
namespace isorun {

namespace feature {
inline constexpr std::string_view kWgmma = "wide-matrix";  ///< WarpgroupMultiply and WarpgroupWait.
}  // namespace feature

/// The bits of an F32 operand that MatrixMultiply reads.
inline constexpr uint32_t kTf32Bits = 0xffffe000;

/// The threads of a warpgroup, and the M and K of one WarpgroupMultiply.
inline constexpr int kWarpgroupThreads = 128;
inline constexpr int kWgmmaM = 64;
inline constexpr int kWgmmaK = 64;

/// An m by k matrix times a k by n one.
struct MatrixShape {
  int m = 16;
  int n = 16;
  int k = 16;

  bool operator==(const MatrixShape&) const = default;
};

/// Who holds the operands, and so which operation of Kernel IR it is.
enum class MatrixUnit : uint8_t {
  DotProduct,   ///< One thread of a CPU, with m = 1 and a lane for each n.
  Warp,         ///< A subgroup, in fragments of a known layout: PTX's mma.sync.
  Warpgroup,    ///< Four subgroups, with operands in shared memory: PTX's wgmma. Any multiple of 8 up to n will do.
  Cooperative,  ///< A subgroup, in a layout that only the device knows.
};

/// accumulator += lhs x rhs
struct MatrixInstruction {
  MatrixUnit unit = MatrixUnit::Warp;
  MatrixShape shape;
  DType lhs = DType::F16;
  DType rhs = DType::F16;
  DType accumulator = DType::F32;
  /// Whether it is right only if the first two products, and the last two, have a sum that fits I16.
  bool needs_small_pairs = false;

  bool operator==(const MatrixInstruction&) const = default;
};

std::vector<MatrixInstruction> matrix_instructions(const Target& target);

std::optional<MatrixInstruction> find_matrix_instruction(const Target& target, MatrixUnit unit, DType lhs, DType rhs,
                                                         bool needs_small_pairs = false);

/// The n of the target's DotProduct for these types; 0 if it has none.
int dot_product_lanes(const Target& target, DType lhs, DType rhs, bool needs_small_pairs = false);

/// The shape in which `target` multiplies cooperative matrices of `operands`, if it does.
std::optional<MatrixShape> cooperative_shape(const Target& target, DType operands);

/// The feature of multiplying cooperative matrices of `operands` into F32, as in "cooperative-f16-16x16x16". A target
/// has at most one for each type.
std::string cooperative_feature(DType operands, const MatrixShape& shape);

/// "m16n8k16.f16.f16.f32"
std::string to_string(const MatrixInstruction& instruction);

}  // namespace isorun
