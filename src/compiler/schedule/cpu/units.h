#pragma once

#include "compiler/schedule/writer.h"

namespace isorun::compiler::schedule {

/// How a CPU kernel shares the points of `shape` among its tasks.
struct Units {
  std::string name;
  Exprs shape;
  int64_t per_task = 1;
  /// The kernel does nothing unless this holds. It may load, and depends on no axis.
  Expr guard = boolean(true);
};

/// Adds a launch that runs `body` at each point, in row-major order within a task.
void for_each_unit(Plan& plan, const Target& target, const Units& units, FunctionRef<void(Writer&, const Exprs&)> body);

}  // namespace isorun::compiler::schedule
