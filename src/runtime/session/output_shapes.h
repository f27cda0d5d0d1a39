#pragma once

#include <optional>
#include <vector>

#include "runtime/session/interpreter.h"

namespace isorun::runtime {

using OutputShapes = std::vector<std::optional<std::vector<int64_t>>>;

/// Evaluates the part of a host program that follows from the sizes of the inputs, which are in the interpreter's
/// registers. An output gets nothing if its shape depends on more than that, or if the run might be refused.
OutputShapes foresee_output_shapes(const module::Function& function, Interpreter& interpreter);

}  // namespace isorun::runtime
