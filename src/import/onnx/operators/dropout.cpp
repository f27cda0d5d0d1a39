#include "import/onnx/registry.h"
#include "ops/control_flow.h"
#include "ops/elementwise.h"

namespace isorun::import::onnx {
namespace {

Outputs dropout(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  if (node.has_input(2)) {
    ops::require_type(node.input(2), DType::Bool, "training_mode");
    const Expr drops = node.scalar(2) & (node.has_input(1) ? ne(node.scalar(1), 0) : boolean(true));
    b.check(!ops::read_condition(b, ops::fill(b, {}, drops)), "dropping elements in training mode is not supported");
  }
  return Tensors{x, ops::fill(b, x.shape, constant(node.opset() < 10 ? x.type : DType::Bool, 1))};
}

}  // namespace

void add_dropout_operators(Registry& registry) { registry.add("Dropout", 1, dropout); }

}  // namespace isorun::import::onnx
