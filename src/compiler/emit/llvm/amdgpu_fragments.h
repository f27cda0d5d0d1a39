#pragma once

#include "compiler/ir/kernel/ir.h"
#include "format/target/amd_gpu.h"

namespace isorun::compiler::emit {

/// The side of the matrices that AMD's instructions multiply, and the threads in one run of a wave.
inline constexpr int kAmdMatrixSide = 16;

/// Where the threads of a wave hold a cooperative matrix. Thread t has a strip of row t % 16 of a left operand, or of
/// column t % 16 of a right operand or of the accumulators. Its lane i is element (t / 16) * run_step + i * lane_step
/// of that row or column.
struct Fragment {
  int lanes = 0;
  int run_step = 0;
  int lane_step = 1;
};

/// `length` is that of the row or column.
constexpr Fragment amd_fragment(AmdMatrixUnit unit, kernel::Matrix::Role role, int length = kAmdMatrixSide) {
  if (unit == AmdMatrixUnit::Mfma) return {.lanes = length / 4, .run_step = length / 4};
  if (role == kernel::Matrix::Role::Accumulator) return {.lanes = 8, .run_step = 1, .lane_step = 2};
  // Both halves of the wave must hold all of an operand.
  return {.lanes = 16, .run_step = 0};
}

/// Whether a thread's strip lies within one line of memory, rather than across the lines.
constexpr bool strip_follows_line(kernel::Matrix::Role role, bool by_columns) {
  return (role == kernel::Matrix::Role::Left) != by_columns;
}

}  // namespace isorun::compiler::emit
