// Convolution and pooling. LiteRT has the channels last, and ops/ has them in dimension 1.
#include "compiler/ops/convolution.h"

#include <algorithm>

#include "compiler/import/litert/products.h"
#include "compiler/import/litert/quantized.h"
#include "compiler/import/litert/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/pooling.h"

namespace isorun::compiler::import::litert {
namespace {

Tensor channels_first(Builder& b, const Tensor& x) { return ops::move_axis(b, x, x.rank() - 1, 1); }
Tensor channels_last(Builder& b, const Tensor& x) { return ops::move_axis(b, x, 1, x.rank() - 1); }

/// Over the last `rank` of depth, height and width.
ops::Window window_of(const Settings& settings, int rank) {
  ops::Window window{.padding = settings.is_unpadded ? ops::Padding::Explicit : ops::Padding::SameUpper};
  for (int d = 3 - rank; d < 3; ++d) window.axes.push_back({1, settings.strides[d], settings.dilations[d]});
  return window;
}

/// Of the input. Where they are open, the number that the converter saw still tells the number of groups.
int64_t input_channels(const NodeContext& node) {
  const Ints& declared = node.input_info(0).shape;
  return node.input(0).shape.back().as_int().value_or(declared.empty() ? 1 : declared.back());
}

/// `order` takes the weights to [outputs, inputs / groups, kernel...].
Tensor convolve(const NodeContext& node, const Ints& order, bool is_asymmetric) {
  Builder& b = node.builder;
  const int rank = static_cast<int>(order.size());
  ops::require_rank(node.input(0), rank, "the input");
  ops::require_rank(node.input(1), rank, "the weights");
  const Product product{
      .sample_rank = rank - 1, .is_asymmetric = is_asymmetric, .rounds_scales = node.input(0).type == DType::U8};
  return lower_product(node, node.input(0), product, [&](const Tensor& x, const Tensor& stored, DType type) {
    const Tensor weights = ops::transpose(b, stored, order);
    const int64_t groups =
        input_channels(node) / std::max<int64_t>(ops::fixed(weights.shape[1], "the weights' channels"), 1);
    const ops::Window window = window_of(node.settings, rank - 2);
    return channels_last(b,
                         ops::convolve(b, channels_first(b, x), weights, window, std::max<int64_t>(groups, 1), type));
  });
}

Outputs convolve_2d(NodeContext& node) {
  const std::vector<float>& scales = node.input_info(1).quantization.scales;
  const bool has_own_scales = std::ranges::adjacent_find(scales, std::not_equal_to()) != scales.end();
  return convolve(node, {0, 3, 1, 2}, has_own_scales);
}

/// The inputs are the result's shape, the weights, the input and the bias. `order` takes the weights to
/// [inputs, outputs, kernel...].
Tensor convolve_transposed(const NodeContext& node, const Ints& order) {
  Builder& b = node.builder;
  const int rank = static_cast<int>(order.size());
  ops::require_rank(node.input(2), rank, "the input");
  ops::require_rank(node.input(1), rank, "the weights");
  const Shape shape = ops::checked_shape(b, node.read_ints(0, rank));
  const Product product{.input = 2,
                        .bias = 3,
                        .sample_rank = rank - 1,
                        .is_asymmetric = true,
                        .rounds_scales = node.input(2).type == DType::U8};
  return lower_product(node, node.input(2), product, [&](const Tensor& x, const Tensor& stored, DType type) {
    const Tensor weights = ops::transpose(b, stored, order);
    ops::Window window = window_of(node.settings, rank - 2);
    ops::validate(window, x);
    window.padding = ops::Padding::Explicit;
    for (int d = 1; d < rank - 1; ++d) {
      // The padding is that of the convolution which takes the result back to the input.
      ops::WindowAxis& axis = window.axes[d - 1];
      axis.size = weights.shape[d + 1];
      const Expr overhang = axis.span() - 1 - floor_mod(shape[d] - 1, axis.stride);
      axis.before = node.settings.is_unpadded ? 0 : floor_div(max(overhang, 0), 2);
      axis.after = (x.shape[d] - 1) * axis.stride + axis.span() - axis.before - shape[d];
    }
    const Tensor sums = channels_last(b, ops::convolve_transposed(b, channels_first(b, x), weights, window, 1, type));
    ops::require_shape(b, sums, shape, "the result");
    return sums;
  });
}

Tensor pool(const NodeContext& node, FunctionRef<Tensor(const Tensor&, const ops::Window&)> function) {
  Builder& b = node.builder;
  ops::require_rank(node.input(0), 4, "the input");
  ops::Window window = window_of(node.settings, 2);
  for (int d = 0; d < 2; ++d) window.axes[d].size = node.settings.window[d + 1];
  return ops::unary(b, channels_last(b, function(channels_first(b, node.input(0)), window)), [&](const Expr& x) {
    const Activation activation = node.settings.activation;
    if (activation == Activation::None || !is_integer(x.type()) || !node.output_info().is_quantized()) {
      return activated(x, activation);
    }
    return stored_of(steps_of(x, node.output_affine()), node.output_affine(), activation);
  });
}

Outputs max_pool(NodeContext& node) {
  return pool(node, [&](const Tensor& x, const ops::Window& window) { return ops::max_pool(node.builder, x, window); });
}

Outputs average_pool(NodeContext& node) {
  return pool(node, [&](const Tensor& x, const ops::Window& window) {
    return is_float(x.type) ? ops::average_pool(node.builder, x, window, false)
                            : ops::rounded_average_pool(node.builder, x, window);
  });
}

/// The root of the mean square.
Outputs l2_pool(NodeContext& node) {
  Builder& b = node.builder;
  ops::require_float(node.input(0), "the input");
  return pool(node, [&](const Tensor& x, const ops::Window& window) {
    const Tensor means = ops::average_pool(b, ops::binary(b, x, x, std::multiplies<Expr>()), window, false);
    return ops::unary(b, means, [](const Expr& mean) { return sqrt(mean); });
  });
}

}  // namespace

void add_convolution_operators(Registry& registry) {
  using enum Treatment;
  registry.add("CONV_2D", Quantized, convolve_2d);
  registry.add("DEPTHWISE_CONV_2D", Quantized,
               [](NodeContext& node) -> Outputs { return convolve(node, {3, 0, 1, 2}, true); });
  registry.add("CONV_3D", Stored, [](NodeContext& node) -> Outputs { return convolve(node, {4, 3, 0, 1, 2}, false); });
  registry.add("TRANSPOSE_CONV", Quantized,
               [](NodeContext& node) -> Outputs { return convolve_transposed(node, {3, 0, 1, 2}); });
  registry.add("CONV_3D_TRANSPOSE", Stored,
               [](NodeContext& node) -> Outputs { return convolve_transposed(node, {4, 3, 0, 1, 2}); });
  registry.add("MAX_POOL_2D", Quantized, max_pool);
  registry.add("AVERAGE_POOL_2D", Quantized, average_pool);
  registry.add("L2_POOL_2D", Real, l2_pool);
}

}  // namespace isorun::compiler::import::litert
