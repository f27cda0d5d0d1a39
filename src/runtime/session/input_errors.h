#pragma once

#include "base/error.h"
#include "runtime/session/tensor.h"

namespace isorun::runtime {

inline bool has_element_type(const Tensor& tensor, const module::Port& port) {
  return type_of(tensor) == port.type && is_text(tensor) == port.is_text;
}

/// The inputs suit the model, but the module has no specialization for their shapes. The run has changed nothing.
class UnservedShapes : public UserError {
 public:
  using UserError::UserError;
};

using InputShapes = std::vector<std::pair<std::string, std::vector<int64_t>>>;

/// As a user sees them, in the order of their names.
InputShapes shapes_of(std::span<const Input> inputs);

/// Throws the UserError that explains why `inputs` fit no specialization of an entry point, whose most general is
/// `function`.
[[noreturn]] void refuse_inputs(const module::Function& function, std::span<const Input> inputs);

}  // namespace isorun::runtime
