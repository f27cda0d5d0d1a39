#pragma once

#include "compiler/import/onnx/node_context.h"
#include "compiler/ops/forest.h"

/// The attributes of the tree ensembles of ai.onnx.ml.
namespace isorun::compiler::import::onnx {

/// The floats of attribute `name`, or the elements of the tensor in it or in NAME_as_tensor. Empty if there is none.
std::vector<double> read_numbers(const NodeContext& node, const std::string& name);

/// For TreeEnsemble, whose nodes and leaves are known by their places in the lists.
ops::Forest read_listed_trees(const NodeContext& node);

/// For the older operators, whose nodes have numbers. The attributes of the votes start with `prefix`.
ops::Forest read_numbered_trees(const NodeContext& node, const std::string& prefix, int64_t targets);

}  // namespace isorun::compiler::import::onnx
