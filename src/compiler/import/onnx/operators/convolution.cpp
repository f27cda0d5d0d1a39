#include "compiler/ops/convolution.h"
#include "compiler/import/onnx/registry.h"
#include "compiler/import/onnx/window_attributes.h"

namespace isorun::compiler::import::onnx {
namespace {

Outputs conv(NodeContext& node) {
  const Tensor& x = node.input(0);
  ops::require_same_type({x, node.input(1), node.optional_input(2)});
  const Tensor sums = ops::convolve(node.builder, x, node.input(1), read_window(node, x), node.integer("group", 1));
  return ops::add_channel_bias(node.builder, sums, node.optional_input(2), x.type);
}

/// The window of a ConvTranspose, with output_padding, output_shape and auto_pad worked into its explicit padding.
ops::Window transposed_window(const NodeContext& node, const Tensor& x, const Tensor& weights) {
  ops::Window window = read_window(node, x);
  ops::require_rank(weights, x.rank(), "the weights");
  const size_t rank = window.axes.size();
  const Ints extra = node.per_axis("output_padding", rank, 0);
  const Ints wanted = node.integers("output_shape", {});
  if (!wanted.empty() && wanted.size() != rank && wanted.size() != rank + 2) {
    user_error("output_shape [{}] does not fit {} spatial dimensions", join(wanted, ","), rank);
  }
  for (size_t d = 0; d < rank; ++d) {
    ops::WindowAxis& axis = window.axes[d];
    axis.size = weights.shape[d + 2];
    if (!wanted.empty() || window.padding != ops::Padding::Explicit) {
      const Expr size = wanted.empty() ? x.shape[d + 2] * axis.stride : wanted[wanted.size() - rank + d];
      const Expr total = (x.shape[d + 2] - 1) * axis.stride + axis.span() + extra[d] - size;
      axis.before = max(window.padding == ops::Padding::SameUpper ? floor_div(total, 2) : ceil_div(total, 2), 0);
      axis.after = total - axis.before;
    }
    axis.after = axis.after - extra[d];
  }
  return window;
}

Outputs conv_transpose(NodeContext& node) {
  const Tensor& x = node.input(0);
  const Tensor& weights = node.input(1);
  ops::require_same_type({x, weights, node.optional_input(2)});
  const Tensor sums =
      ops::convolve_transposed(node.builder, x, weights, transposed_window(node, x, weights), node.integer("group", 1));
  return ops::add_channel_bias(node.builder, sums, node.optional_input(2), x.type);
}

}  // namespace

void add_convolution_operators(Registry& registry) {
  registry.add("Conv", 1, conv);
  registry.add("ConvTranspose", 1, conv_transpose);
}

}  // namespace isorun::compiler::import::onnx
