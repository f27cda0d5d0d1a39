#pragma once

#include <optional>

#include "format/target/target.h"

namespace isorun {

namespace feature {
inline constexpr std::string_view kWideMatrix = "wide-matrix";  ///< WideMultiply and WideWait.
/// No device has this: the compiler adds it where the user lets F32 factors be rounded to TF32.
inline constexpr std::string_view kMayRoundToTf32 = "may-round-to-tf32";
}  // namespace feature

/// The bits of an F32 factor that MatrixMultiply reads.
inline constexpr uint32_t kTf32Bits = 0xffffe000;

/// The threads that do a WideMultiply together, and the rows and the depth of its product.
inline constexpr int kWideThreads = 128;
inline constexpr int kWideRows = 64;
inline constexpr int kWideDepth = 64;

/// The sizes of one multiplication of cooperative matrices: rows by depth, times depth by columns.
struct MatrixShape {
  int rows = 16;
  int columns = 16;
  int depth = 16;

  bool operator==(const MatrixShape&) const = default;
};

/// The feature of multiplying cooperative matrices of `factors` into F32 sums, as in "cooperative-f16-16x16x16".
/// A target has at most one for each type.
std::string cooperative_feature(DType factors, const MatrixShape& shape);

/// The shape in which `target` multiplies cooperative matrices of `factors`, if it does.
std::optional<MatrixShape> cooperative_shape(const Target& target, DType factors);

}  // namespace isorun
