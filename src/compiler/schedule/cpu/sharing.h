#pragma once

#include <cstdint>

#include "base/function_ref.h"
#include "compiler/ir/expr/expr.h"
#include "format/target/target.h"

/// How work is cut into tasks. One module serves any number of threads, so a cut is judged on several.
namespace isorun::compiler::schedule {

/// Rows by columns, in units that no task divides.
struct Area {
  int64_t rows = 1;
  int64_t columns = 1;
};

/// The cycles that a thread of a server waits for a row and for a column of the operands, the first time that it needs
/// them. They then come from memory or from another core, which is several times slower than its own cache.
struct Fetches {
  double row = 0;
  double column = 0;
};

/// Such cycles for a byte that another core has just written, and for one of weights that are asked for in good time.
inline constexpr double kWrittenByteCycles = 0.25;
inline constexpr double kStreamedByteCycles = 0.12;

inline bool is_server(const Target& target) { return target.compute_units > 1; }

/// The cycles that threads spend on work of `cycles`, their waiting included, averaged over likely numbers of them.
/// The longest of its `tasks`, which go in row-major order, does `longest` of it, a fraction.
double shared_cycles(double cycles, const Area& tasks, double longest, const Target& target,
                     const Fetches& fetches = {});

/// How many of `units` a task should take, if each is `work` scalar operations and none needs another's data.
int64_t units_per_task(int64_t units, int64_t work, const Target& target);

/// The block that each task owns, and what shared_cycles gives for it.
struct Cut {
  Area block;
  double cycles = 0;
};

/// The best block, no larger than `most`, in `batch` matrices of size `whole`. `unit_cycles` gives the cycles for one
/// unit in a block of some size: small blocks fetch their operands more often.
Cut choose_cut(int64_t batch, const Area& whole, const Area& most, const Target& target,
               FunctionRef<double(const Area&)> unit_cycles, const Fetches& fetches = {});

/// A block whose sides are host values that depend on the number of threads.
struct SharedBlock {
  Expr rows = 1;
  Expr columns = 1;
};

/// The same for whatever number of threads a session has. No result may depend on the block.
SharedBlock cut_for_threads(int64_t batch, const Area& whole, const Area& most,
                            FunctionRef<double(const Area&)> unit_cycles);

}  // namespace isorun::compiler::schedule
