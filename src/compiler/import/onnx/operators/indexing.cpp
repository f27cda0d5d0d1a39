#include "compiler/ops/indexing.h"
#include "compiler/import/onnx/registry.h"
#include "compiler/ops/movement.h"

namespace isorun::compiler::import::onnx {
namespace {

using ops::Update;

constexpr ops::Bounds kBounds = ops::Bounds::FromEitherEnd;

int data_axis(const NodeContext& node) { return node.axis("axis", 0, node.input(0).rank()); }

Update reduction(const NodeContext& node) {
  return node.choice<Update>("reduction", {{"none", Update::Replace},
                                           {"add", Update::Add},
                                           {"mul", Update::Mul},
                                           {"min", Update::Min},
                                           {"max", Update::Max},
                                           {"mean", Update::Mean}});
}

Outputs gather(NodeContext& node) {
  return ops::gather(node.builder, node.input(0), node.input(1), data_axis(node), kBounds);
}

Outputs gather_elements(NodeContext& node) {
  return ops::gather_elements(node.builder, node.input(0), node.input(1), data_axis(node), kBounds);
}

/// Input 1. A dynamic number of coordinates in an index follows from the rank of the `parts` that the indices stand
/// for.
Tensor nd_indices(NodeContext& node, std::optional<int> parts_rank, int batch_rank) {
  const Tensor& indices = node.input(1);
  ops::require_min_rank(indices, 1, "the indices");
  if (indices.shape.back().is_constant() || !parts_rank) return indices;
  const int last = indices.rank() - 1;
  const Expr count = node.input(0).rank() - batch_rank - (*parts_rank - last);
  ops::require_equal(node.builder, indices.shape[last], count, "the given and the needed number of coordinates");
  return ops::slice_axis(node.builder, indices, last, {0, count});
}

Outputs gather_nd(NodeContext& node) {
  const int batch_rank = node.axis("batch_dims", 0, node.input(0).rank());
  return ops::gather_nd(node.builder, node.input(0), nd_indices(node, node.declared_rank(0), batch_rank), batch_rank,
                        kBounds);
}

Outputs scatter_elements(NodeContext& node) {
  return ops::scatter_elements(node.builder, node.input(0), node.input(1), node.input(2), data_axis(node),
                               reduction(node), kBounds);
}

Outputs scatter_nd(NodeContext& node) {
  return ops::scatter_nd(node.builder, node.input(0), nd_indices(node, node.input(2).rank(), 0), node.input(2),
                         reduction(node), kBounds);
}

Outputs tensor_scatter(NodeContext& node) {
  const bool is_circular = node.choice<bool>("mode", {{"linear", false}, {"circular", true}});
  return ops::update_rows(node.builder, node.input(0), node.input(1), node.optional_input(2),
                          node.axis("axis", -2, node.input(0).rank()), is_circular);
}

Outputs reverse_sequence(NodeContext& node) {
  const int rank = node.input(0).rank();
  return ops::reverse_sequences(node.builder, node.input(0), node.input(1), node.axis("batch_axis", 1, rank),
                                node.axis("time_axis", 0, rank));
}

}  // namespace

void add_indexing_operators(Registry& registry) {
  registry.add("Gather", 1, gather);
  registry.add("GatherElements", 11, gather_elements);
  registry.add("GatherND", 11, gather_nd);
  registry.add("com.microsoft", "GatherND", 1, gather_nd);
  registry.add("Scatter", 9, scatter_elements);
  registry.add("ScatterElements", 11, scatter_elements);
  registry.add("ScatterND", 11, scatter_nd);
  registry.add("TensorScatter", 24, tensor_scatter);
  registry.add("ReverseSequence", 10, reverse_sequence);
}

}  // namespace isorun::compiler::import::onnx
