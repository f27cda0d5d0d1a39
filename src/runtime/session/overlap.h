#pragma once

#include "runtime/session/tensor.h"

namespace isorun::runtime {

/// Whether two tensors are the very same bytes, and have some.
bool is_same_memory(const Tensor& a, const Tensor& b);

/// A donated input that is the very memory of a destination, by their places.
struct Update {
  size_t input = 0;
  size_t output = 0;
};

/// Throws a UserError if memory that a run may write overlaps another of its tensors. Only a destination and a donated
/// input may meet, by being the same memory, and those pairs are given. `destinations` is as in RunOptions.
std::vector<Update> require_apart(std::span<const Input> inputs, std::span<const Tensor* const> destinations,
                                  const module::Function& function);

}  // namespace isorun::runtime
