#pragma once

#include "runtime/session/session.h"

namespace isorun::runtime {

inline DType type_of(const Tensor& tensor) {
  return std::visit([](const auto& either) { return either.type; }, tensor);
}

inline std::span<const int64_t> shape_of(const Tensor& tensor) {
  return std::visit([](const auto& either) { return std::span<const int64_t>(either.shape); }, tensor);
}

inline bool is_text(const Tensor& tensor) {
  return std::visit([](const auto& either) { return either.is_text; }, tensor);
}

inline bool has_element_type(const Tensor& tensor, const module::Port& port) {
  return type_of(tensor) == port.type && is_text(tensor) == port.is_text;
}

/// Throws the UserError that explains why `inputs` fit no specialization of an entry point, whose most general is
/// `function`.
[[noreturn]] void refuse_inputs(const module::Function& function, std::span<const Input> inputs);

}  // namespace isorun::runtime
