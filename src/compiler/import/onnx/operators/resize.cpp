#include "compiler/ops/resize.h"
#include "compiler/import/onnx/registry.h"

namespace isorun::compiler::import::onnx {
namespace {

using ops::Coordinates;
using ops::Interpolation;
using ops::NearestRounding;
using ops::ResizeAxis;

Interpolation interpolation(const NodeContext& node) {
  return node.choice<Interpolation>("mode", {{"nearest", Interpolation::Nearest},
                                             {"linear", Interpolation::Linear},
                                             {"bilinear", Interpolation::Linear},
                                             {"cubic", Interpolation::Cubic}});
}

ops::ResizeMethod read_method(const NodeContext& node) {
  return {
      interpolation(node),
      node.choice<Coordinates>("coordinate_transformation_mode",
                               {{"half_pixel", Coordinates::HalfPixel},
                                {"half_pixel_symmetric", Coordinates::HalfPixelSymmetric},
                                {"pytorch_half_pixel", Coordinates::HalfPixelOrZero},
                                {"tf_half_pixel_for_nn", Coordinates::HalfPixelShifted},
                                {"align_corners", Coordinates::AlignCorners},
                                {"asymmetric", Coordinates::Asymmetric},
                                {"tf_crop_and_resize", Coordinates::Crop}}),
      node.choice<NearestRounding>("nearest_mode", {{"round_prefer_floor", NearestRounding::HalfDown},
                                                    {"round_prefer_ceil", NearestRounding::HalfUp},
                                                    {"floor", NearestRounding::Down},
                                                    {"ceil", NearestRounding::Up}}),
      node.real("cubic_coeff_a", -0.75f),
      node.flag("exclude_outside"),
      node.flag("antialias"),
      node.real("extrapolation_value", 0),
      /*truncates=*/true,
  };
}

/// Opset 11 has no way to leave an input out, so an empty one stands for that.
bool is_given(const NodeContext& node, size_t input) {
  return node.has_input(input) && node.input(input).elements().as_int() != 0;
}

Exprs read_floats(NodeContext& node, size_t input, size_t count, std::string_view what) {
  const Tensor& list = node.input(input);
  ops::require_shape(node.builder, list, {count}, what);
  const std::optional<Exprs> known = node.builder.known_elements(list);
  Exprs values;
  for (size_t k = 0; k < count; ++k) values.push_back(cast(DType::F32, known ? (*known)[k] : list.at({k})));
  return values;
}

std::vector<ResizeAxis> resized_axes(NodeContext& node) {
  const int rank = node.input(0).rank();
  const Exprs given = node.has("axes") ? to_exprs(node.integers("axes")) : ops::axis_range(0, rank);
  std::vector<ResizeAxis> axes;
  for (const Expr& axis : ops::normalize_axes(node.builder, given, rank))
    axes.push_back({static_cast<int>(*axis.as_int())});
  return axes;
}

void set_scales(NodeContext& node, std::vector<ResizeAxis>& axes, const Exprs& scales) {
  if (scales.size() != axes.size()) user_error("there are {} scales for {} axes", scales.size(), axes.size());
  for (size_t k = 0; k < axes.size(); ++k) {
    axes[k].scale = scales[k];
    axes[k].size = ops::scaled_size(node.builder, node.input(0).shape[axes[k].axis], scales[k]);
  }
}

void set_sizes(NodeContext& node, std::vector<ResizeAxis>& axes, const Exprs& sizes) {
  const auto policy = node.choice<std::optional<ScalarOp>>(
      "keep_aspect_ratio_policy",
      {{"stretch", std::nullopt}, {"not_larger", ScalarOp::Min}, {"not_smaller", ScalarOp::Max}});
  const auto extent = [&](const ResizeAxis& change) { return cast(DType::F32, node.input(0).shape[change.axis]); };
  Expr scale;
  for (size_t k = 0; k < axes.size(); ++k) {
    axes[k].size = sizes[k];
    const Expr ratio = cast(DType::F32, sizes[k]) / extent(axes[k]);
    if (policy) scale = k == 0 ? ratio : scalar_op(*policy, {scale, ratio});
  }
  if (!policy) return;
  for (ResizeAxis& change : axes) {
    change.scale = scale;
    change.size = ops::read_size(node.builder, scale * extent(change) + constant(DType::F32, 0.5));
  }
}

Outputs resize(NodeContext& node) {
  const ops::ResizeMethod method = read_method(node);
  std::vector<ResizeAxis> axes = resized_axes(node);
  if (is_given(node, 3)) {
    set_sizes(node, axes, node.read_ints(3, axes.size()));
  } else {
    set_scales(node, axes, read_floats(node, 2, axes.size(), "the scales"));
  }
  if (method.coordinates == Coordinates::Crop) {
    const Exprs region = read_floats(node, 1, 2 * axes.size(), "the region");
    for (size_t k = 0; k < axes.size(); ++k) {
      axes[k].start = region[k];
      axes[k].end = region[axes.size() + k];
    }
  }
  return ops::resize(node.builder, node.input(0), axes, method);
}

/// Also the first Resize.
Outputs upsample(NodeContext& node) {
  std::vector<ResizeAxis> axes = resized_axes(node);
  Exprs scales;
  for (const float scale : node.reals("scales")) scales.push_back(constant(DType::F32, scale));
  set_scales(node, axes, scales.empty() ? read_floats(node, 1, axes.size(), "the scales") : scales);
  return ops::resize(node.builder, node.input(0), axes,
                     {.interpolation = interpolation(node),
                      .coordinates = Coordinates::Asymmetric,
                      .rounding = NearestRounding::UpIfShrinking,
                      .truncates = true});
}

}  // namespace

void add_resize_operators(Registry& registry) {
  registry.add("Upsample", 7, upsample);
  registry.add("Resize", 10, upsample);
  registry.add("Resize", 11, resize);
}

}  // namespace isorun::compiler::import::onnx
