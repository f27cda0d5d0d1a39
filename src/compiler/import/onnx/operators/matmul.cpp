#include "compiler/ops/matmul.h"
#include "compiler/import/onnx/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/movement.h"

namespace isorun::compiler::import::onnx {
namespace {

Outputs matmul(NodeContext& node) { return ops::matmul(node.builder, node.input(0), node.input(1)); }

Outputs gemm(NodeContext& node) {
  const auto operand = [&](size_t i, std::string_view transposed) {
    const Tensor& x = node.input(i);
    if (node.opset() < 29) ops::require_rank(x, 2, "each operand");
    return node.flag(transposed) && x.rank() > 1 ? ops::move_axis(node.builder, x, x.rank() - 1, x.rank() - 2) : x;
  };
  const Tensor x = operand(0, "transA");
  const Tensor y = operand(1, "transB");
  return ops::gemm(node.builder, x, y, node.optional_input(2), node.real("alpha", 1), node.real("beta", 1));
}

Outputs pairwise_distances(NodeContext& node) {
  const Tensor& x = node.input(0);
  const Tensor& y = node.input(1);
  ops::require_float(x, "each operand");
  ops::require_same_type({x, y});
  for (const Tensor& points : {x, y}) ops::require_rank(points, 2, "each operand");
  const bool takes_root = node.choice<bool>("metric", {{"sqeuclidean", false}, {"euclidean", true}});
  const Expr depth = ops::require_equal(node.builder, x.shape[1], y.shape[1], "the lengths of the rows");
  const Tensor sums =
      node.builder.reduce(ScalarOp::Add, {x.shape[0], y.shape[0]}, {depth}, [&](const Position& p, const Position& k) {
        const Expr difference = ops::widen(x.at({p[0], k[0]})) - ops::widen(y.at({p[1], k[0]}));
        return difference * difference;
      });
  return ops::unary(node.builder, sums, [&](const Expr& sum) { return cast(x.type, takes_root ? sqrt(sum) : sum); });
}

Outputs einsum(NodeContext& node) { return ops::einsum(node.builder, node.text("equation"), node.inputs()); }

}  // namespace

void add_matmul_operators(Registry& registry) {
  registry.add("MatMul", 1, matmul);
  registry.add("Gemm", 1, gemm);
  registry.add("Einsum", 12, einsum);
  registry.add("com.microsoft", "CDist", 1, pairwise_distances);
}

}  // namespace isorun::compiler::import::onnx
