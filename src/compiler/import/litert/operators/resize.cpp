// LiteRT rounds coordinates otherwise than compiler/ops/resize.h. Where that decides which element or integer comes
// out, it is followed here.
#include "compiler/ops/resize.h"

#include "compiler/import/litert/quantized.h"
#include "compiler/import/litert/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"

namespace isorun::compiler::import::litert {
namespace {

/// The new height or width of an image.
class Side {
 public:
  Side(const NodeContext& node, int axis, const Shape& sizes)
      : axis(axis), size(sizes[axis - 1]), settings_(node.settings), extent_(node.input(0).shape[axis]) {
    node.builder.check(gt(size, 0) & gt(extent_, 0), "cannot resize {} elements to {}", {extent_, size});
    const Expr lost = settings_.aligns_corners ? select(gt(size, 1), 1, 0) : 0;
    from_ = extent_ - lost;
    to_ = max(size - lost, 1);
  }

  /// Where output `place` lies in the input as an F32, counted from the edge of the first element with half pixels.
  Expr real_place(const Expr& place) const {
    const Expr centre = cast(DType::F32, place) + constant(DType::F32, settings_.has_half_pixels ? 0.5 : 0);
    return centre * (cast(DType::F32, from_) / cast(DType::F32, to_));
  }

  /// Where it lies from the middle of the first element, in 1/1024.
  Expr fine_place(const Expr& place) const {
    const Expr step = floor_div(kUnit * from_ + floor_div(to_, 2), to_);
    return cast(DType::I32, place * step + (settings_.has_half_pixels ? floor_div(step, 2) - kUnit / 2 : 0));
  }

  /// An I32 as the nearest position in the input.
  Expr inside(const Expr& place) const { return max(min(place, cast(DType::I32, extent_ - 1)), 0); }

  static constexpr int kUnit = 1024;
  int axis;
  Expr size;

 private:
  const Settings& settings_;
  Expr extent_;
  Expr from_;
  Expr to_;
};

std::array<Side, 2> sides_of(const NodeContext& node) {
  ops::require_rank(node.input(0), 4, "the input");
  const Shape sizes = ops::checked_shape(node.builder, node.read_ints(1, 2));
  return {Side(node, 1, sizes), Side(node, 2, sizes)};
}

Outputs resize_nearest(NodeContext& node) {
  Tensor x = node.input(0);
  for (const Side& side : sides_of(node)) {
    const Tensor sources = node.builder.map({side.size}, [&](const Position& p) {
      const Expr place = side.real_place(p[0]);
      return side.inside(node.settings.aligns_corners ? round_away(place) : cast(DType::I32, place));
    });
    x = ops::gather(node.builder, x, sources, side.axis, ops::Bounds::Unchecked);
  }
  return x;
}

/// The two neighbours of an output along one side, as I32, and their weights.
struct Neighbours {
  std::array<Expr, 2> places;
  std::array<Expr, 2> weights;
};

Neighbours real_neighbours(const NodeContext& node, const Side& side, const Expr& output) {
  const Expr place = side.real_place(output) - constant(DType::F32, node.settings.has_half_pixels ? 0.5 : 0);
  const Expr low = side.inside(cast(DType::I32, floor(place)));
  const Expr beyond = place - cast(DType::F32, low);
  return {{low, side.inside(cast(DType::I32, -floor(-place)))}, {1 - beyond, beyond}};
}

Neighbours fine_neighbours(const Side& side, const Expr& output, DType type) {
  const Expr place = side.fine_place(output);
  const Expr low = side.inside(place / Side::kUnit);
  const Expr beyond = cast(type, place - low * Side::kUnit);
  return {{low, side.inside((place + Side::kUnit - 1) / Side::kUnit)}, {Side::kUnit - beyond, beyond}};
}

/// U8 is weighed in F32, and signed types in fixed point.
Tensor interpolate_integers(const NodeContext& node, const std::array<Side, 2>& sides) {
  const Tensor& x = node.input(0);
  const DType type = x.type == DType::U8 ? DType::F32 : x.type == DType::I8 ? DType::I32 : DType::I64;
  const auto neighbours = [&](const Side& side, const Position& p) {
    return type == DType::F32 ? real_neighbours(node, side, p[side.axis]) : fine_neighbours(side, p[side.axis], type);
  };
  return node.builder.map({x.shape[0], sides[0].size, sides[1].size, x.shape[3]}, [&](const Position& p) {
    const Neighbours rows = neighbours(sides[0], p);
    const Neighbours columns = neighbours(sides[1], p);
    Expr sum = constant(type, 0);
    for (int column = 0; column < 2; ++column) {
      for (int row = 0; row < 2; ++row) {
        const Position source{p[0], cast(DType::Index, rows.places[row]), cast(DType::Index, columns.places[column]),
                              p[3]};
        sum = sum + cast(type, x.at(source)) * rows.weights[row] * columns.weights[column];
      }
    }
    constexpr int kWhole = Side::kUnit * Side::kUnit;
    if (type == DType::F32) return cast(x.type, sum + constant(type, 0.5));
    return cast(x.type, select(gt(sum, 0), sum + kWhole / 2, sum - kWhole / 2) / kWhole);
  });
}

Outputs resize_bilinear(NodeContext& node) {
  const std::array<Side, 2> sides = sides_of(node);
  ops::require_number(node.input(0), "the input");
  if (!is_float(node.input(0).type)) return interpolate_integers(node, sides);
  const ops::Coordinates coordinates = node.settings.aligns_corners    ? ops::Coordinates::AlignCorners
                                       : node.settings.has_half_pixels ? ops::Coordinates::HalfPixel
                                                                       : ops::Coordinates::Asymmetric;
  return ops::resize(node.builder, node.input(0), {{1, sides[0].size}, {2, sides[1].size}},
                     {ops::Interpolation::Linear, coordinates});
}

}  // namespace

void add_resize_operators(Registry& registry) {
  registry.add("RESIZE_NEAREST_NEIGHBOR", Treatment::Opaque, resize_nearest);
  registry.add("RESIZE_BILINEAR", Treatment::Quantized, resize_bilinear);
}

}  // namespace isorun::compiler::import::litert
