#include "compiler/ops/matmul.h"

#include "compiler/import/litert/products.h"
#include "compiler/import/litert/registry.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::litert {
namespace {

Tensor transposed(Builder& b, const Tensor& x) { return ops::move_axis(b, x, x.rank() - 1, x.rank() - 2); }

Outputs fully_connected(NodeContext& node) {
  Builder& b = node.builder;
  if (node.settings.has_shuffled_weights) user_error("shuffled weights are not supported");
  if (!node.settings.quantization_scheme.empty())
    user_error("a quant_spec is not supported; quantise the model without one");
  ops::require_rank(node.input(1), 2, "the weights");
  Tensor rows = node.input(0);
  if (!node.settings.keeps_dimensions) {
    rows = ops::reshape(b, rows, ops::resolve_shape(b, rows.shape, {-1, node.input(1).shape[1]}, false));
  }
  if (node.input_info(1).blocks) return lower_product_of_blocks(node, rows);
  const Product product{.is_asymmetric = node.settings.asymmetric_inputs, .scales_in_f64 = true};
  return lower_product(node, rows, product, [&](const Tensor& x, const Tensor& weights, DType type) {
    return ops::matmul_sums(b, x, transposed(b, weights), type);
  });
}

Outputs batch_matmul(NodeContext& node) {
  Builder& b = node.builder;
  for (size_t i = 0; i < 2; ++i) ops::require_min_rank(node.input(i), 2, "each operand");
  const Tensor rows = node.settings.transposes_first ? transposed(b, node.input(0)) : node.input(0);
  const auto multiply = [&](const Tensor& x, const Tensor& y, DType type) {
    return ops::matmul_sums(b, x, node.settings.transposes_second ? transposed(b, y) : y, type);
  };
  if (rows.type == DType::I8 && node.output_type() == DType::I32) return multiply(rows, node.input(1), DType::I32);
  return lower_product(node, rows, {.is_asymmetric = node.settings.asymmetric_inputs, .rounds_scales = true}, multiply);
}

}  // namespace

void add_matmul_operators(Registry& registry) {
  registry.add("FULLY_CONNECTED", Treatment::Quantized, fully_connected);
  registry.add("BATCH_MATMUL", Treatment::Quantized, batch_matmul);
}

}  // namespace isorun::compiler::import::litert
