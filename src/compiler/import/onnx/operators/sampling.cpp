#include "compiler/ops/sampling.h"

#include "compiler/import/onnx/registry.h"
#include "compiler/import/onnx/window_attributes.h"
#include "compiler/ops/convolution.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reshape.h"
#include "compiler/ops/unpooling.h"

namespace isorun::compiler::import::onnx {
namespace {

Outputs grid_sample(NodeContext& node) {
  using enum ops::Interpolation;
  using enum ops::Outside;
  const auto interpolation = node.choice<ops::Interpolation>(
      "mode", {{"linear", Linear}, {"nearest", Nearest}, {"cubic", Cubic}, {"bilinear", Linear}, {"bicubic", Cubic}});
  const auto outside =
      node.choice<ops::Outside>("padding_mode", {{"zeros", Zeros}, {"border", Edge}, {"reflection", Reflection}});
  return ops::grid_sample(node.builder, node.input(0), node.input(1), interpolation, outside,
                          node.flag("align_corners"));
}

Outputs affine_grid(NodeContext& node) {
  const Shape size = ops::checked_shape(node.builder, node.read_ints(1));
  if (size.size() < 3)
    user_error("the size must list a batch, channels and spatial sizes, but has {} values", size.size());
  ops::require_rank(node.input(0), 3, "theta");
  ops::require_equal(node.builder, size[0], node.input(0).shape[0], "the batch sizes");
  return ops::affine_grid(node.builder, node.input(0), ops::sublist(size, 2), node.flag("align_corners"));
}

Outputs roi_align(NodeContext& node) {
  const ops::Regions regions{node.input(1),
                             node.input(2),
                             {node.integer("output_height", 1), node.integer("output_width", 1)},
                             node.real("spatial_scale", 1)};
  const bool half_pixel = node.opset() >= 16 && node.choice<bool>("coordinate_transformation_mode",
                                                                  {{"half_pixel", true}, {"output_half_pixel", false}});
  return ops::roi_align(node.builder, node.input(0), regions, node.integer("sampling_ratio", 0),
                        node.choice<bool>("mode", {{"avg", false}, {"max", true}}), half_pixel);
}

Outputs max_roi_pool(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& rows = node.input(1);
  ops::require_rank(rows, 2, "the regions");
  ops::require_shape(b, rows, {rows.shape[0], 5}, "the regions");
  return ops::roi_max_pool(b, node.input(0),
                           {ops::slice_axis(b, rows, 1, {1, 4}), ops::convert(b, ops::take(b, rows, 1, 0), DType::I32),
                            to_exprs(node.integers("pooled_shape")), node.real("spatial_scale", 1)});
}

Outputs deform_conv(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  const Tensor& weights = node.input(1);
  ops::require_same_type({x, weights, node.optional_input(3)});
  ops::Window window = read_window(node, x);
  ops::require_rank(weights, x.rank(), "the weights");
  for (size_t d = 0; d < window.axes.size(); ++d) window.axes[d].size = weights.shape[d + 2];
  const Tensor columns =
      ops::deformed_windows(b, x, window, node.input(2), node.optional_input(4), node.integer("offset_group", 1));

  const Shape pointwise =
      ops::joined({weights.shape[0], weights.shape[1] * product(window.sizes())}, Shape(window.axes.size(), 1));
  const Tensor sums = ops::convolve(b, columns, ops::reshape(b, weights, pointwise),
                                    {std::vector<ops::WindowAxis>(window.axes.size())}, node.integer("group", 1));
  return ops::add_channel_bias(b, sums, node.optional_input(3), x.type);
}

Outputs col2im(NodeContext& node) {
  const Shape spatial = ops::checked_shape(node.builder, node.read_ints(1));
  // The number of blocks is a polynomial in the sizes, whose terms multiply with each dimension.
  constexpr size_t kMostDimensions = 5;
  if (spatial.size() > kMostDimensions)
    user_error("images may have at most {} dimensions, not {}", kMostDimensions, spatial.size());
  const Exprs block = node.read_ints(2, spatial.size());
  ops::Window window = read_window(node, {.shape = ops::joined({1, 1}, spatial)});
  for (size_t d = 0; d < block.size(); ++d) window.axes[d].size = block[d];
  return ops::fold_windows(node.builder, node.input(0), spatial, window);
}

Outputs max_unpool(NodeContext& node) {
  const Tensor& x = node.input(0);
  const Shape least = ops::unpooled_shape(x, read_window(node, x));
  return ops::max_unpool(node.builder, x, node.input(1), node.has_input(2) ? node.read_ints(2, x.rank()) : least);
}

}  // namespace

void add_sampling_operators(Registry& registry) {
  registry.add("GridSample", 16, grid_sample);
  registry.add("com.microsoft", "GridSample", 1, grid_sample);
  registry.add("AffineGrid", 20, affine_grid);
  registry.add("RoiAlign", 10, roi_align);
  registry.add("MaxRoiPool", 1, max_roi_pool);
  registry.add("DeformConv", 19, deform_conv);
  registry.add("Col2Im", 18, col2im);
  registry.add("MaxUnpool", 9, max_unpool);
}

}  // namespace isorun::compiler::import::onnx
