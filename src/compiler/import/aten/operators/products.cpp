#include "compiler/import/aten/layers.h"
#include "compiler/import/aten/registry.h"
#include "compiler/ops/convolution.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/matmul.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::aten {
namespace {

Lower product_with(std::string_view second) {
  return [=](Context& c) { return ops::matmul(c.b, c.operand("self"), c.operand(second)); };
}

/// beta * self + alpha * first * second. With a beta of 0, `self` is not read.
Lower added_product(std::string_view first, std::string_view second) {
  return [=](Context& c) {
    const Tensor sums = ops::matmul_sums(c.b, c.operand(first), c.operand(second));
    const Tensor addend = ops::broadcast_to(c.b, c.operand("self"), sums.shape);
    const Expr alpha = c.scalar("alpha", sums.type, 1);
    const Expr beta = c.scalar("beta", sums.type, 1);
    return c.b.map(sums.shape, [&](const Position& p) {
      const Expr scaled = sums.at(p) * alpha;
      return cast(c.type(), select(eq(beta, 0), scaled, scaled + cast(sums.type, addend.at(p)) * beta));
    });
  };
}

Results outer_product(Context& c) {
  return ops::binary(c.b, ops::unsqueeze(c.b, c.operand("self"), {-1}), c.operand("vec2"),
                     [](const Expr& x, const Expr& y) { return x.type() == DType::Bool ? x & y : x * y; });
}

Results contract_by_equation(Context& c) {
  c.ignore("path");
  Tensors operands = c.tensors("tensors");
  for (Tensor& operand : operands) operand = convert_tensor(c.b, operand, c.type());
  return ops::einsum(c.b, c.text("equation"), operands);
}

Results convolution(Context& c, bool is_transposed) {
  const Tensor weights = c.operand("weight");
  ops::require_min_rank(weights, 3, "the weights");
  const size_t rank = weights.rank() - 2;
  ops::Window window = read_window(c, rank);
  const Ints extra = c.per_axis("output_padding", rank, {0});
  for (size_t d = 0; d < rank && is_transposed; ++d) window.axes[d].after = window.axes[d].after - extra[d];
  return with_batch(c.b, c.operand("input"), rank, [&](const Tensor& x) {
    const Tensor sums =
        (is_transposed ? ops::convolve_transposed : ops::convolve)(c.b, x, weights, window, c.integer("groups", 1), {});
    return Tensors{ops::add_channel_bias(c.b, sums, c.optional_operand("bias"), x.type)};
  });
}

}  // namespace

void add_products_operators(Registry& registry) {
  registry.add("matmul linalg_matmul", product_with("other"));
  registry.add("mm bmm _int_mm", product_with("mat2"));
  registry.add("mv", product_with("vec"));
  registry.add("dot", product_with("tensor"));
  registry.add("addmm", added_product("mat1", "mat2"));
  registry.add("addmv", added_product("mat", "vec"));
  registry.add("baddbmm", added_product("batch1", "batch2"));
  registry.add("outer ger", outer_product);
  registry.add("einsum", contract_by_equation);
  registry.add("linear", [](Context& c) {
    return linear_layer(c.b, c.operand("input"), c.operand("weight"), c.optional_operand("bias"));
  });
  registry.add("conv1d.default,padding conv2d.default,padding conv3d.default,padding",
               [](Context& c) { return convolution(c, false); });
  registry.add("conv_transpose1d conv_transpose2d.input conv_transpose3d.input",
               [](Context& c) { return convolution(c, true); });
  registry.add("convolution", [](Context& c) { return convolution(c, c.flag("transposed")); });
}

}  // namespace isorun::compiler::import::aten
