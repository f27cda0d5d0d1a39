#pragma once

#include "runtime/session/tensor.h"

namespace isorun::runtime {

/// Whether two tensors are the very same bytes, and have some.
bool is_same_memory(const Tensor& a, const Tensor& b);

/// Throws a UserError if memory that a run may write overlaps another of its tensors. Only a destination and a donated
/// input may meet, by being the same memory. `destinations` is as in RunOptions.
void require_apart(std::span<const Input> inputs, std::span<const Tensor* const> destinations,
                   const module::Function& function);

}  // namespace isorun::runtime
