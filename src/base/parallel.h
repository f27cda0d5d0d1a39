#pragma once

#include <cstddef>

#include "base/function_ref.h"

namespace isorun {

/// Calls `task` for 0 to `count - 1` on up to `threads` threads, this one among them, started for the purpose. For
/// coarse work such as compiling. If tasks throw, the exception of the lowest-numbered one is rethrown.
void parallel_for(size_t count, int threads, FunctionRef<void(size_t)> task);

}  // namespace isorun
