#include "compiler/ops/matmul.h"
#include "compiler/import/onnx/registry.h"
#include "compiler/ops/movement.h"

namespace isorun::compiler::import::onnx {
namespace {

Outputs matmul(NodeContext& node) { return ops::matmul(node.builder, node.input(0), node.input(1)); }

Outputs gemm(NodeContext& node) {
  const auto operand = [&](size_t i, std::string_view transposed) {
    ops::require_rank(node.input(i), 2, "each operand");
    return node.flag(transposed) ? ops::transpose(node.builder, node.input(i), {1, 0}) : node.input(i);
  };
  const Tensor x = operand(0, "transA");
  const Tensor y = operand(1, "transB");
  return ops::gemm(node.builder, x, y, node.optional_input(2), node.real("alpha", 1), node.real("beta", 1));
}

Outputs einsum(NodeContext& node) { return ops::einsum(node.builder, node.text("equation"), node.inputs()); }

}  // namespace

void add_matmul_operators(Registry& registry) {
  registry.add("MatMul", 1, matmul);
  registry.add("Gemm", 1, gemm);
  registry.add("Einsum", 12, einsum);
}

}  // namespace isorun::compiler::import::onnx
