#pragma once

#include <unordered_map>

#include "compiler/import/onnx/node_context.h"

namespace isorun::compiler::import::onnx {

bool is_summing_reduction(const Node& node);
/// Whether a node gives the same result, but for rounding, if its F16 or BF16 operands are F32.
bool is_plain_arithmetic(const Node& node);

/// Keeps in F32 the statistics of a norm that a model spells out in F16 or BF16, as the fused operator that its author
/// ran did. Those are the terms of a sum, the sum, and whatever is computed from sums and scalars alone. The rule reads
/// only the graph, so it is the same on every device.
class HalfStatistics {
 public:
  /// `lower` of `node`, in F32 if it computes or reads a statistic. The result has the model's type either way.
  Values lower(NodeContext& node, FunctionRef<Values(NodeContext&)> lower);

 private:
  /// For each statistic, the same before it was rounded.
  std::unordered_map<tensor::ValueId, Tensor> unrounded_;
};

}  // namespace isorun::compiler::import::onnx
