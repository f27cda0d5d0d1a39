#include "compiler/ops/resize.h"
#include "compiler/import/aten/registry.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ops/sampling.h"

namespace isorun::compiler::import::aten {
namespace {

using ops::Interpolation;

/// An axis for each spatial dimension. Its scale is in F64, and undefined unless one is given.
std::vector<ops::ResizeAxis> resized_axes(Context& c, const Tensor& x) {
  ops::require_min_rank(x, 3, "the input");
  const size_t rank = x.rank() - 2;
  Exprs scales(rank);
  if (c.has("scale_factors")) {
    const Values factors = c.values("scale_factors");
    if (factors.size() != rank) user_error("it has {} scales for {} dimensions", factors.size(), rank);
    for (size_t d = 0; d < rank; ++d)
      scales[d] = cast(DType::F64, ops::only_element(c.b, c.elements_of(factors[d]), "a scale"));
  }
  constexpr std::string_view kNames[] = {"scales_w", "scales_h", "scales_d"};
  for (size_t k = 0; k < std::min(rank, std::size(kNames)); ++k) {
    const std::string_view name = rank == 1 ? "scales" : kNames[k];
    if (c.has(name) && c.real(name) > 0) scales[rank - 1 - k] = c.scalar(name, DType::F64);
  }
  const Exprs sizes = c.has("output_size") ? c.sizes("output_size") : Exprs(rank);
  if (sizes.size() != rank) user_error("it has {} sizes for {} dimensions", sizes.size(), rank);
  std::vector<ops::ResizeAxis> axes;
  for (size_t d = 0; d < rank; ++d) {
    if (!sizes[d].defined() && !scales[d].defined()) user_error("it has neither sizes nor scales");
    const Expr size = sizes[d].defined() ? sizes[d] : ops::scaled_size(c.b, x.shape[d + 2], scales[d]);
    axes.push_back({static_cast<int>(d) + 2, ops::checked_shape(c.b, {size})[0], scales[d]});
  }
  return axes;
}

/// PyTorch rounds the step to F32 before it multiplies, which decides the places that lie on a border.
Tensor nearest_along(Builder& b, const Tensor& x, const ops::ResizeAxis& change, bool from_centres) {
  const Expr& extent = x.shape[change.axis];
  const Expr step = change.scale.defined() ? cast(DType::F32, 1 / change.scale)
                                           : cast(DType::F32, extent) / cast(DType::F32, change.size);
  const int64_t factor = estimate(change.size) / std::max<int64_t>(estimate(extent), 1);
  const bool repeats = factor > 0 && change.size == extent * factor &&
                       (!change.scale.defined() || change.scale == constant(DType::F64, static_cast<double>(factor)));
  b.check(gt(extent, 0), "cannot resize an empty dimension");
  const Tensor sources = b.map({change.size}, [&](const Position& p) {
    const Expr place = cast(DType::F32, p[0]) + constant(DType::F32, from_centres ? 0.5 : 0);
    return clamp(cast(DType::I32, place * step), 0, cast(DType::I32, extent - 1));
  });
  return b.map(ops::replaced(x.shape, change.axis, change.size), [&](const Position& p) {
    const Expr& place = p[change.axis];
    return x.at(
        ops::replaced(p, change.axis, repeats ? floor_div(place, factor) : cast(DType::Index, sources.at({place}))));
  });
}

Lower nearest_neighbours(bool from_centres) {
  return [=](Context& c) {
    Tensor x = c.operand(c.has("self") ? "self" : "input");
    for (const ops::ResizeAxis& change : resized_axes(c, x)) x = nearest_along(c.b, x, change, from_centres);
    return x;
  };
}

Lower filtered(Interpolation interpolation, bool antialias) {
  return [=](Context& c) {
    const Tensor x = c.operand(c.has("self") ? "self" : "input");
    const bool aligns = c.flag("align_corners");
    if (aligns && antialias) user_error("antialias is not supported with align_corners");
    std::vector<ops::ResizeAxis> axes = resized_axes(c, x);
    for (ops::ResizeAxis& change : axes) {
      const bool is_copied = interpolation == Interpolation::Linear && change.size == x.shape[change.axis];
      if (change.scale.defined()) change.scale = aligns || is_copied ? Expr() : cast(DType::F32, change.scale);
    }
    return ops::resize(c.b, x, axes,
                       {.interpolation = interpolation,
                        .coordinates = aligns ? ops::Coordinates::AlignCorners : ops::Coordinates::HalfPixel,
                        .cubic_coefficient = antialias ? -0.5 : -0.75,
                        .exclude_outside = antialias,
                        .antialias = antialias});
  };
}

Results sample_grid(Context& c) {
  constexpr Interpolation kModes[] = {Interpolation::Linear, Interpolation::Nearest, Interpolation::Cubic};
  constexpr ops::Outside kBorders[] = {ops::Outside::Zeros, ops::Outside::Edge, ops::Outside::Reflection};
  const auto choice = [&](std::string_view name) {
    const int64_t number = c.integer(name);
    if (number < 0 || number > 2) user_error("there is no {} {}", name, number);
    return number;
  };
  return ops::grid_sample(c.b, c.operand("input"), c.operand("grid"), kModes[choice("interpolation_mode")],
                          kBorders[choice("padding_mode")], c.flag("align_corners"));
}

}  // namespace

void add_resize_operators(Registry& registry) {
  for (const int rank : {1, 2, 3}) {
    registry.add(format("upsample_nearest{}d.vec,default", rank), nearest_neighbours(false));
    registry.add(format("_upsample_nearest_exact{}d.vec,default", rank), nearest_neighbours(true));
  }
  registry.add("upsample_linear1d.vec,default upsample_bilinear2d.vec,default upsample_trilinear3d.vec,default",
               filtered(Interpolation::Linear, false));
  registry.add("upsample_bicubic2d.vec,default", filtered(Interpolation::Cubic, false));
  registry.add("_upsample_bilinear2d_aa.vec,default", filtered(Interpolation::Linear, true));
  registry.add("_upsample_bicubic2d_aa.vec,default", filtered(Interpolation::Cubic, true));
  registry.add("grid_sampler grid_sampler_2d grid_sampler_3d", sample_grid);
}

}  // namespace isorun::compiler::import::aten
