#pragma once

#include "runtime/session/tensor.h"

namespace isorun::runtime {

inline bool has_element_type(const Tensor& tensor, const module::Port& port) {
  return type_of(tensor) == port.type && is_text(tensor) == port.is_text;
}

/// Throws the UserError that explains why `inputs` fit no specialization of an entry point, whose most general is
/// `function`.
[[noreturn]] void refuse_inputs(const module::Function& function, std::span<const Input> inputs);

}  // namespace isorun::runtime
