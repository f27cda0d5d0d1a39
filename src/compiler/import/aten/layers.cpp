#include "compiler/import/aten/layers.h"

#include "compiler/ops/elementwise.h"
#include "compiler/ops/matmul.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::aten {

Tensor linear_layer(Builder& b, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Tensor sums = ops::matmul_sums(b, x, weight.rank() == 1 ? weight : ops::transpose(b, weight, {1, 0}));
  return ops::convert(b, ops::add_bias(b, sums, bias), x.type);
}

Tensors with_batch(Builder& b, const Tensor& x, size_t spatial_rank, FunctionRef<Tensors(const Tensor&)> function) {
  if (x.shape.size() != spatial_rank + 1) return function(x);
  Tensors results = function(ops::unsqueeze(b, x, {0}));
  for (Tensor& result : results) result = ops::squeeze(b, result, {0});
  return results;
}

ops::Window read_window(Context& c, size_t spatial_rank) {
  const Ints sizes = c.per_axis("kernel_size", spatial_rank, {1});
  const Ints strides = c.per_axis("stride", spatial_rank, sizes);
  const Ints dilations = c.per_axis("dilation", spatial_rank, {1});
  const Exprs padding = c.has("padding") && !c.is_text("padding") ? c.sizes("padding") : Exprs{0};
  if (padding.size() != 1 && padding.size() != spatial_rank) {
    user_error("padding has {} items for {} dimensions", padding.size(), spatial_rank);
  }
  ops::Window window{.round_up = c.flag("ceil_mode")};
  if (c.is_text("padding") && c.text("padding") == "same") window.padding = ops::Padding::SameUpper;
  for (size_t d = 0; d < spatial_rank; ++d) {
    const Expr& margin = padding[padding.size() == 1 ? 0 : d];
    window.axes.push_back({sizes[d], strides[d], dilations[d], margin, margin});
  }
  return window;
}

}  // namespace isorun::compiler::import::aten
