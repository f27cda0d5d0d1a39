#pragma once

#include "base/error.h"

namespace isorun::compiler::tensor {

/// Without a limit, a small file could keep the compiler busy for hours. It is four times NumPy's, since lowering an
/// operator may split each dimension.
inline void require_rank(size_t rank) {
  constexpr size_t kMaxRank = 256;
  if (rank > kMaxRank) user_error("a tensor has {} dimensions, and the limit is {}", rank, kMaxRank);
}

}  // namespace isorun::compiler::tensor
