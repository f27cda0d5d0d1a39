#pragma once

#include <array>
#include <cstddef>
#include <span>
#include "base/dtype.h"

/// Matrix operations of a whole subgroup. Those of NVIDIA GPUs follow the fragment layouts in the PTX ISA.
namespace isorun::runtime {

inline constexpr int kWarpSize = 32;

/// One operand of a warp, by lane and then by thread.
template <int kLanes>
using Fragments = std::array<std::array<float, kWarpSize>, kLanes>;

/// An operand's element. A float holds each exactly, and also the sum of one instruction's products of integers.
float widen_factor(DType type, const std::byte* element);
/// Adds `sum` to an accumulator of `type`, F32 or I32.
void accumulate(DType type, float sum, std::byte* accumulator);

/// accumulators += left x right, all in row-major order.
void add_product(std::span<const float> left, std::span<const float> right, size_t k, std::span<float> accumulators);

/// mma.m16n8k16.row.col: accumulators += a x b.
void multiply_fragments(const Fragments<8>& a, const Fragments<4>& b, Fragments<4>& accumulators);

/// An element that ldmatrix reads: `column` elements on from the position given by thread `row_thread`.
struct MatrixSource {
  int row_thread;
  int column;
};

MatrixSource matrix_source(int thread, int lane, bool transposed);

}  // namespace isorun::runtime
