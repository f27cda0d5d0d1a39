#pragma once

#include "compiler/fusion/clusters.h"

namespace isorun::compiler::fusion {

/// Whether a target can run this attention. `probability` is what the model multiplies the values by. Loads still name
/// tensors, and there are no buffers or stores yet.
using AttentionFilter = FunctionRef<bool(const group::Attention& attention, const Expr& probability)>;

/// Makes one cluster of each contraction, softmax of its result, and contraction over that softmax, where nothing else
/// reads the two tensors between them.
void fuse_attention(const Function& function, std::vector<Cluster>& clusters, AttentionFilter accepts);

}  // namespace isorun::compiler::fusion
