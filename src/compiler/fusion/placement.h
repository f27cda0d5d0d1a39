#pragma once

#include "compiler/fusion/clusters.h"

namespace isorun::compiler::fusion {

/// A tensor that has no memory of its own. It is the slice of `whole` from `start` on along `dimension`.
struct Placement {
  ValueId whole = -1;
  int dimension = 0;
  int64_t start = 0;
};

using Placements = std::unordered_map<ValueId, Placement>;

/// Has the parts of concatenations written in place. A cluster that only joined them is removed, and one that has other
/// parts too is left with those alone. Tensors that `needs_own_memory` marks are no parts, and are wholes only of maps.
void place_parts(const Function& function, const std::vector<bool>& needs_own_memory, std::vector<Cluster>& clusters,
                 Placements& placements);

}  // namespace isorun::compiler::fusion
