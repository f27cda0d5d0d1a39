#pragma once

#include "import/common/errors.h"
#include "import/onnx/node_context.h"

/// Code that a run chooses between. Ranks are static, so where the alternatives give different ones, what follows them
/// is lowered once for each.
namespace isorun::import::onnx {

/// Two alternatives give values that cannot be joined, such as tensors of different ranks.
class Mismatch : public NodeError {
 public:
  using NodeError::NodeError;
};

using Side = FunctionRef<Values()>;

/// Lowers a side that is known to be taken. If it throws, it leaves nothing behind.
Values lower_taken(Builder& b, Side side);

/// Lowers both sides. One that is ill-typed can never run, so it becomes a check that the other one is taken.
Values choose(NodeContext& node, const Expr& condition, Side then, Side otherwise);

/// Calls `lower` with no continuation. If that throws Mismatch, calls it again with the rest of the graph, through
/// which each alternative must then pass its outputs. Often only one of them is then valid.
Outputs lower_alternatives(NodeContext& node, FunctionRef<Values(Continuation)> lower);

}  // namespace isorun::import::onnx
