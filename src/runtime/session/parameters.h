#pragma once

#include <unordered_set>

#include "runtime/session/execution.h"

namespace isorun::runtime {

/// Whether some specialization has an input of that name with a default.
bool has_default(std::span<const module::Function> functions, std::string_view name);

struct BoundParameters {
  /// One for each of the module's, dense. Those that are built in are empty.
  std::vector<Tensor> tensors;
  /// The names of the given tensors that are among them.
  std::unordered_set<std::string> taken;
};

/// For each parameter, its tensor among `given`, or else its value in the model. Throws a UserError if one is missing
/// or does not fit, unless it can replace the default of an input instead.
BoundParameters bind_parameters(const LoadedCode& code, std::span<const Input> given, Execution& execution);

}  // namespace isorun::runtime
