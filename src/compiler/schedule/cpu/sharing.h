#pragma once

#include <cstdint>

#include "base/function_ref.h"
#include "format/target/target.h"

/// How work is cut into tasks. One module serves any number of threads, so a cut is judged on several.
namespace isorun::compiler::schedule {

/// The cycles that threads spend on work of `cycles`, their waiting included, averaged over likely numbers of them.
/// The longest of its `tasks` does `longest` of it, a fraction.
double shared_cycles(double cycles, int64_t tasks, double longest, const Target& target);

/// How many of `units` a task should take, if each is `work` scalar operations and none needs another's data.
int64_t units_per_task(int64_t units, int64_t work, const Target& target);

/// Rows by columns, in units that no task divides.
struct Area {
  int64_t rows = 1;
  int64_t columns = 1;
};

/// The best block, no larger than `most`, for each task to own in `batch` matrices of size `whole`. `unit_cycles` gives
/// the cycles for one unit in a block of some size: small blocks fetch their operands more often.
Area choose_block(int64_t batch, const Area& whole, const Area& most, const Target& target,
                  FunctionRef<double(const Area&)> unit_cycles);

}  // namespace isorun::compiler::schedule
