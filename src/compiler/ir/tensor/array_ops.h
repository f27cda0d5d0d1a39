#pragma once

#include <array>
#include <cstddef>

#include "base/scalar.h"

namespace isorun::compiler::tensor {

/// The arguments of `apply` for `count` elements at once. Each array is dense, at any alignment, and `out` overlaps no
/// operand.
struct ArrayOp {
  ScalarOp op;
  DType result;
  DType operand;
  std::array<const std::byte*, 3> in;
  std::byte* out;
  size_t count;
  /// Says that the elements of the second operand are all alike, which saves reading them.
  bool is_second_uniform = false;
};

/// Gives what `apply` gives for each element, with loops that vectorise for the common types.
void apply_to_arrays(const ArrayOp& call);

}  // namespace isorun::compiler::tensor
