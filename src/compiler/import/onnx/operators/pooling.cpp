#include "compiler/ops/pooling.h"
#include "compiler/import/onnx/registry.h"
#include "compiler/import/onnx/window_attributes.h"

namespace isorun::compiler::import::onnx {
namespace {

ops::Window pool_window(const NodeContext& node) {
  if (node.integers("kernel_shape").empty()) user_error("attribute \"kernel_shape\" is empty");
  return read_window(node, node.input(0));
}

/// The first version has a float.
double exponent(const NodeContext& node) {
  return node.opset() < 2 ? node.real("p", 2) : static_cast<double>(node.integer("p", 2));
}

Outputs max_pool(NodeContext& node) {
  const ops::Window window = pool_window(node);
  Tensors results{ops::max_pool(node.builder, node.input(0), window)};
  if (node.wants_output(1)) {
    results.push_back(ops::max_pool_offsets(node.builder, node.input(0), window, node.flag("storage_order")));
  }
  return results;
}

Outputs average_pool(NodeContext& node) {
  return ops::average_pool(node.builder, node.input(0), pool_window(node), node.flag("count_include_pad"));
}

Outputs lp_pool(NodeContext& node) {
  return ops::lp_pool(node.builder, node.input(0), pool_window(node), exponent(node));
}

Outputs global_lp_pool(NodeContext& node) {
  const Tensor& x = node.input(0);
  ops::Window window;
  for (int d = 2; d < x.rank(); ++d) window.axes.push_back({x.shape[d]});
  return ops::lp_pool(node.builder, x, window, exponent(node));
}

}  // namespace

void add_pooling_operators(Registry& registry) {
  registry.add("MaxPool", 1, max_pool);
  registry.add("AveragePool", 1, average_pool);
  registry.add("LpPool", 1, lp_pool);
  registry.add("GlobalLpPool", 1, global_lp_pool);
}

}  // namespace isorun::compiler::import::onnx
