#pragma once

#include "compiler/schedule/writer.h"

namespace isorun::compiler::schedule {

/// Lines of a buffer.
struct Lines {
  int buffer = 0;
  Expr first;
  Expr pitch;
};

/// Sets `sums` to the product of `left` and `right`, in tile registers. Each of `tiles` is 1 or 2, for the rows and the
/// columns. `right` has a line for each DotProduct, and `steps` tiles down. `each_step` may add work, such as
/// prefetches, to the loop.
void multiply_tiles(Writer& writer, const MatrixInstruction& instruction, std::array<int, 2> tiles, int64_t steps,
                    const Lines& left, const Lines& right, const Lines& sums,
                    FunctionRef<void(const Expr& step)> each_step);

}  // namespace isorun::compiler::schedule
