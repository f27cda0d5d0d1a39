// MediaPipe's custom operators. They take F32 images with their channels last.
#include "compiler/import/litert/custom_options.h"
#include "compiler/import/litert/flat_table.h"
#include "compiler/import/litert/quantized.h"
#include "compiler/import/litert/registry.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/convolution.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/lookup.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/pooling.h"
#include "compiler/ops/reduction.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::litert {
namespace {

const Tensor& float_input(const NodeContext& node, size_t i, int rank) {
  ops::require_type(node.input(i), DType::F32, isorun::format("input {}", i));
  ops::require_rank(node.input(i), rank, isorun::format("input {}", i));
  return node.input(i);
}

Tensor planes_at(const NodeContext& node, size_t i) {
  return ops::move_axis(node.builder, float_input(node, i, 4), 3, 1);
}

/// These operators keep one of LiteRT's C structures, of 32-bit integers, as their options.
class WindowOptions {
 public:
  explicit WindowOptions(const NodeContext& node) : fields_(node.custom_options) {}

  /// With `has_sizes` it is that of pooling.
  ops::Window window(bool has_sizes) const {
    constexpr int32_t kSame = 1, kValid = 2;
    if (field(0) != kSame && field(0) != kValid) user_error("its padding {} is unknown", field(0));
    ops::Window result{.padding = field(0) == kSame ? ops::Padding::SameUpper : ops::Padding::Explicit};
    for (const int d : {1, 0}) result.axes.push_back({has_sizes ? field(3 + d) : 1, field(1 + d)});
    return result;
  }

  Activation activation() const {
    if (field(5) < 0 || field(5) > static_cast<int>(Activation::Relu6))
      user_error("fused activation {} is not supported", field(5));
    return static_cast<Activation>(field(5));
  }

 private:
  int32_t field(size_t i) const { return fields_.read<int32_t>(i * sizeof(int32_t)); }

  FlatFile fields_;
};

Outputs transposed_convolution_with_bias(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor x = planes_at(node, 0);
  const Tensor weights = ops::transpose(b, float_input(node, 1, 4), {3, 0, 1, 2});
  ops::Window window = WindowOptions(node).window(false);
  ops::validate(window, x);
  const bool is_padded = std::exchange(window.padding, ops::Padding::Explicit) == ops::Padding::SameUpper;
  for (int d = 0; is_padded && d < 2; ++d) {
    ops::WindowAxis& axis = window.axes[d];
    const Expr padding = max(weights.shape[d + 2] - floor_mod(x.shape[d + 2] - 1, axis.stride) - 1, 0);
    axis.before = floor_div(padding, 2);
    axis.after = padding - axis.before;
  }
  const Tensor sums = ops::convolve_transposed(b, x, weights, window, 1);
  return ops::move_axis(b, ops::add_channel_bias(b, sums, float_input(node, 2, 1), DType::F32), 1, 3);
}

/// The second result is the place of each greatest element in its window, plus a tenth.
Outputs max_pool_with_places(NodeContext& node) {
  Builder& b = node.builder;
  const WindowOptions options(node);
  const Tensor x = planes_at(node, 0);
  const ops::Window window = options.window(true);
  const Tensor peaks =
      ops::unary(b, ops::max_pool(b, x, window), [&](const Expr& e) { return activated(e, options.activation()); });
  const Tensor offsets = ops::max_pool_offsets(b, x, window, false);
  const ops::Sliding sliding(b, window, x);
  const Tensor places = b.map(offsets.shape, [&](const Position& p) {
    const Position corner = sliding.source({p[2], p[3]}, {0, 0});
    const Expr offset = floor_mod(cast(DType::Index, offsets.at(p)), max(x.shape[2] * x.shape[3], 1));
    const Expr width = max(x.shape[3], 1);
    const Expr place =
        (floor_div(offset, width) - corner[0]) * window.axes[1].size + floor_mod(offset, width) - corner[1];
    return cast(DType::F32, place) + constant(DType::F32, 0.1);
  });
  return Tensors{ops::move_axis(b, peaks, 1, 3), ops::move_axis(b, places, 1, 3)};
}

Outputs unpool_at_places(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor x = planes_at(node, 0);
  const Tensor places = planes_at(node, 1);
  ops::require_shape(b, places, x.shape, "the places");
  const ops::Window window = WindowOptions(node).window(true);
  ops::validate(window, x);
  const Shape shape = ops::checked_shape(
      b, {x.shape[0], x.shape[1], x.shape[2] * window.axes[0].size, x.shape[3] * window.axes[1].size});
  const auto write = [&](const Position& plane, const Position& pixel) {
    const Position source = ops::joined(plane, pixel);
    const Expr place = cast(DType::Index, cast(DType::I32, places.at(source)));
    const Exprs inside{floor_div(place, window.axes[1].size), floor_mod(place, window.axes[1].size)};
    Position target = plane;
    for (int d = 0; d < 2; ++d) {
      const ops::WindowAxis& axis = window.axes[d];
      const Expr padding = max((x.shape[d + 2] - 1) * axis.stride + axis.size - shape[d + 2], 0);
      target.push_back(pixel[d] * axis.stride - floor_div(padding, 2) + inside[d]);
    }
    return tensor::Write{0, target, x.at(source), in_range(target[2], shape[2]) & in_range(target[3], shape[3])};
  };
  const Tensor planes = b.scatter(
      ops::zeros(b, DType::F32, shape), ops::sublist(x.shape, 0, 2), ops::sublist(x.shape, 2),
      [](const Expr&, const Expr& value) { return value; }, write);
  return ops::move_axis(b, planes, 1, 3);
}

/// Coordinate `row` of the point (x, y) after the 4 by 4 matrix at input 1.
auto point_transform(const NodeContext& node) {
  ops::require_type(node.input(1), DType::F32, "the matrix");
  ops::require_equal(node.builder, node.input(1).elements(), 16, "the given and needed size of the matrix");
  return [matrix = ops::reshape(node.builder, node.input(1), {4, 4})](const Expr& row, const Expr& x, const Expr& y) {
    return matrix.at({row, 0}) * x + matrix.at({row, 1}) * y + matrix.at({row, 3});
  };
}

Outputs transform_landmarks(NodeContext& node) {
  const Tensor& points = float_input(node, 0, 3);
  node.builder.check(eq(points.shape[2], 2) | eq(points.shape[2], 3), "a landmark cannot have {} coordinates",
                     {points.shape[2]});
  const auto transform = point_transform(node);
  return node.builder.map(points.shape, [&](const Position& p) {
    return select(lt(p[2], 2), transform(min(p[2], 1), points.at({p[0], p[1], 0}), points.at({p[0], p[1], 1})),
                  points.at(p));
  });
}

/// The matrix takes the centre of each pixel of the result to where it is sampled. What lies outside is 0.
Outputs transform_image(NodeContext& node) {
  const Tensor& image = float_input(node, 0, 4);
  const CustomOptions options(node.custom_options);
  const auto transform = point_transform(node);
  const Expr half = constant(DType::F32, 0.5);
  const Shape shape = ops::checked_shape(
      node.builder, {image.shape[0], options.count("output_height"), options.count("output_width"), image.shape[3]});
  return node.builder.map(shape, [&](const Position& p) {
    const auto coordinate = [&](int row) {
      return transform(row, cast(DType::F32, p[2]) + half, cast(DType::F32, p[1]) + half) - half;
    };
    const Exprs point{coordinate(1), coordinate(0)};
    Expr is_inside = boolean(true);
    for (int d = 0; d < 2; ++d)
      is_inside = is_inside & ge(point[d], 0) & le(point[d], cast(DType::F32, image.shape[d + 1] - 1));
    const auto pixel = [&](int down, int right) {
      const auto place = [&](int d, int step) { return cast(DType::Index, cast(DType::I32, floor(point[d]))) + step; };
      return image.at({p[0], place(0, down), place(1, right), p[3]},
                      is_inside & in_range(place(0, down), image.shape[1]) & in_range(place(1, right), image.shape[2]));
    };
    const auto blend = [&](int d, const Expr& first, const Expr& second) {
      return first + (second - first) * (point[d] - floor(point[d]));
    };
    return select(is_inside, blend(0, blend(1, pixel(0, 0), pixel(0, 1)), blend(1, pixel(1, 0), pixel(1, 1))),
                  constant(DType::F32, 0));
  });
}

/// The matrix from the pixels of a crop to the image. The crop is the least box around some of the landmarks, once
/// those are turned so that the line between two lies at a given angle.
Outputs landmarks_to_matrix(NodeContext& node) {
  Builder& b = node.builder;
  const CustomOptions options(node.custom_options);
  const Tensor& given = float_input(node, 0, 3);
  const Tensor points = ops::reshape(b, given, ops::resolve_shape(b, given.shape, {-1, 3}, false));
  const auto chosen = [&](const std::vector<int32_t>& places) {
    if (places.empty()) user_error("its option subset_idxs is missing; only version 2 of this operator is supported");
    return ops::gather(b, points, ops::table_of(b, DType::I32, places), 0, ops::Bounds::FromStart);
  };
  const auto real = [&](const char* name, double fallback = 0) {
    return constant(DType::F32, options.number(name, fallback));
  };
  const Tensor subset = chosen(options.counts("subset_idxs"));
  const Tensor ends = chosen({static_cast<int32_t>(options.count("left_rotation_idx", 0, 0)),
                              static_cast<int32_t>(options.count("right_rotation_idx", 0, 0))});
  const Tensor rotation = b.map({2, 2}, [&](const Position& p) {
    const Expr angle = real("target_rotation_radians") -
                       math::atan2(ends.at({1, 1}) - ends.at({0, 1}), ends.at({1, 0}) - ends.at({0, 0}));
    return select(eq(p[0], p[1]), math::cos(angle), select(eq(p[0], 0), -math::sin(angle), math::sin(angle)));
  });
  const Tensor turned = b.map({subset.shape[0], 2}, [&](const Position& p) {
    return rotation.at({p[1], 0}) * subset.at({p[0], 0}) + rotation.at({p[1], 1}) * subset.at({p[0], 1});
  });
  const Tensor low = ops::reduce(b, ops::Reducer::Min, turned, {0}, false);
  const Tensor high = ops::reduce(b, ops::Reducer::Max, turned, {0}, false);
  const Expr half = constant(DType::F32, 0.5);
  const auto extent = [&](int d) { return (high.at({d}) - low.at({d})) * real(d == 0 ? "scale_x" : "scale_y", 1); };
  const auto step = [&](int d) {
    return extent(d) /
           constant(DType::F32, static_cast<double>(options.count(d == 0 ? "output_width" : "output_height")));
  };
  const auto corner = [&](int d) { return (low.at({d}) + high.at({d}) - extent(d)) * half; };
  return b.map({1, 4, 4}, [&](const Position& p) {
    const auto back = [&](int d) { return rotation.at({d, min(p[1], 1)}); };
    const Exprs row{back(0) * step(0), back(1) * step(1), constant(DType::F32, 0),
                    back(0) * corner(0) + back(1) * corner(1)};
    return select(lt(p[1], 2), ops::pick(row, p[2]), cast(DType::F32, eq(p[1], p[2])));
  });
}

}  // namespace

void add_mediapipe_operators(Registry& registry) {
  using enum Treatment;
  registry.add("Convolution2DTransposeBias", Stored, transposed_convolution_with_bias);
  registry.add("MaxPoolingWithArgmax2D", Stored, max_pool_with_places);
  registry.add("MaxUnpooling2D", Stored, unpool_at_places);
  registry.add("Landmarks2TransformMatrix", Stored, landmarks_to_matrix);
  registry.add("TransformLandmarks", Stored, transform_landmarks);
  registry.add("TransformTensorBilinear", Stored, transform_image);
}

}  // namespace isorun::compiler::import::litert
