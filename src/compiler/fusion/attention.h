#pragma once

#include "compiler/fusion/clusters.h"

namespace isorun::compiler::fusion {

/// Whether a target can run attention with these factors, in the order queries, keys, weights and values, and these
/// sizes of a key and of a value.
using AttentionFilter = FunctionRef<bool(const Exprs& factors, const Expr& key_size, const Expr& value_size)>;

/// Makes one cluster of each contraction, softmax of its result, and contraction over that softmax, where nothing else
/// reads the two tensors between them. It has the first two stages of an Attention group.
void fuse_attention(const Function& function, std::vector<Cluster>& clusters, AttentionFilter accepts);

}  // namespace isorun::compiler::fusion
