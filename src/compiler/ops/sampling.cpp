#include "compiler/ops/sampling.h"

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::ops {
namespace {

/// Whole coordinates are held within this of zero, so that sums of a few stay in 32 bits.
constexpr double kFarAway = 1 << 29;

/// One of the elements along a dimension that go into a point.
struct Tap {
  Expr place;
  Expr weight;
  Expr is_inside;
};

using SampleTaps = std::vector<Tap>;

/// A float that is a whole number, or NaN, as an I32.
Expr whole(const Expr& x) { return cast(DType::I32, clamp(x, like(x, -kFarAway), like(x, kFarAway))); }

Expr size_as_i32(const Expr& extent) { return cast(DType::I32, min(extent, static_cast<int64_t>(kFarAway))); }

Tap tap_at(Expr place, const Expr& weight, const Expr& extent, Outside outside, bool align_corners) {
  const Expr size = size_as_i32(extent);
  const Expr is_inside = outside == Outside::Zeros ? ge(place, 0) & lt(place, size) : gt(extent, 0);
  if (outside == Outside::Reflection) {
    const Expr period = max(align_corners ? size * 2 - 2 : size * 2, 1);
    const Expr phase = floor_mod(place, period);
    place = min(phase, period - phase - (align_corners ? 0 : 1));
  }
  return {cast(DType::Index, max(min(place, size - 1), 0)), weight, is_inside};
}

SampleTaps taps_around(const Expr& coordinate, const Expr& extent, Interpolation interpolation, Outside outside,
                       bool align_corners = false) {
  if (interpolation == Interpolation::Nearest) {
    return {tap_at(whole(round_even(coordinate)), like(coordinate, 1), extent, outside, align_corners)};
  }
  const Expr below = floor(coordinate);
  const Expr fraction = coordinate - below;
  const int reach = interpolation == Interpolation::Cubic ? 2 : 1;
  SampleTaps taps;
  for (int k = 1 - reach; k <= reach; ++k) {
    const Expr weight = reach == 2 ? filter_weight({.interpolation = interpolation}, fraction - k)
                        : k == 0   ? 1 - fraction
                                   : fraction;
    taps.push_back(tap_at(whole(below) + k, weight, extent, outside, align_corners));
  }
  return taps;
}

/// A tensor [batch, channels, spatial...] whose channels are all read at the same points. Many channels are copied to
/// lie side by side, so that a point's place is worked out once and its elements are neighbours.
class Planes {
 public:
  explicit Planes(const Tensor& x) : elements_(x) {}

  /// `reads` is how many elements of each channel will be read.
  Planes(Builder& b, const Tensor& x, const Expr& reads) : elements_(x) {
    constexpr int64_t kManyChannels = 8;
    const Expr pixels = product(erased(x.shape, 1));
    is_interleaved_ = !lt(x.shape[1], kManyChannels).is_true() && !lt(reads * 2, pixels).is_true();
    if (is_interleaved_) {
      elements_ = b.stored_map(arranged(x.shape), [&](const Position& p) { return x.at(usual(p)); });
    }
  }

  Expr at(const Position& position, const Expr& predicate) const { return elements_.at(arranged(position), predicate); }

  /// A list by dimension in the order that the elements lie in, and back.
  Exprs arranged(const Exprs& list) const { return is_interleaved_ ? joined(erased(list, 1), {list[1]}) : list; }
  Exprs usual(const Exprs& list) const {
    return is_interleaved_ ? inserted({list.begin(), list.end() - 1}, 1, list.back()) : list;
  }

  /// Builder::map, computed in that order.
  Tensor map(Builder& b, const Shape& shape, FunctionRef<Expr(const Position&)> element) const {
    if (!is_interleaved_) return b.map(shape, element);
    const Tensor made = b.stored_map(arranged(shape), [&](const Position& p) { return element(usual(p)); });
    return b.map(shape, [&](const Position& p) { return made.at(arranged(p)); });
  }

 private:
  Tensor elements_;
  bool is_interleaved_ = false;
};

/// Folds the weighted elements of `x` at `start` followed by one tap from each of `dimensions`.
Expr blend(const Planes& x, const Position& start, std::span<const SampleTaps> dimensions, ScalarOp op = ScalarOp::Add,
           const Expr& is_inside = boolean(true)) {
  if (dimensions.empty()) return widen(x.at(start, is_inside));
  Expr result;
  for (const Tap& tap : dimensions[0]) {
    const Expr rest = blend(x, joined(start, {tap.place}), dimensions.subspan(1), op, is_inside & tap.is_inside);
    const Expr term = cast(tap.weight.type(), rest) * tap.weight;
    result = result.defined() ? scalar_op(op, {result, term}) : term;
  }
  return result;
}

/// The shape of the result.
Shape validate(Builder& b, const Tensor& x, const Regions& regions) {
  require_float(x, "the input");
  require_rank(x, 4, "the input");
  require_float(regions.corners, "the regions");
  require_integer(regions.samples, "the regions' batch indices");
  require_rank(regions.samples, 1, "the regions' batch indices");
  const Expr& count = regions.samples.shape[0];
  require_shape(b, regions.corners, {count, 4}, "the regions");
  b.check(gt(x.shape[0], 0) | eq(count, 0), "there are regions, but no images");
  check_between(b, regions.samples, 0, x.shape[0] - 1, "batch index");
  if (regions.bins.size() != 2) user_error("the pooled shape must have 2 dimensions, not {}", regions.bins.size());
  return joined({count, x.shape[1]}, checked_shape(b, regions.bins));
}

/// A corner's coordinate in pixels along spatial dimension `d`.
Expr corner(const Regions& regions, DType type, const Expr& region, int d, bool is_far) {
  return cast(type, regions.corners.at({region, (is_far ? 3 : 1) - d})) * constant(type, regions.scale);
}

/// The greatest of an I32 count over the regions, as a host value.
Expr most_of(Builder& b, const Regions& regions, FunctionRef<Expr(const Expr&)> count) {
  const Tensor most = b.reduce(ScalarOp::Max, {}, regions.samples.shape,
                               [&](const Position&, const Position& region) { return count(region[0]); });
  return read_size(b, only_element(b, most, "the count"));
}

}  // namespace

Tensor grid_sample(Builder& b, const Tensor& x, const Tensor& grid, Interpolation interpolation, Outside outside,
                   bool align_corners) {
  require_min_rank(x, 3, "the input");
  require_float(grid, "the grid");
  require_rank(grid, x.rank(), "the grid");
  const int rank = x.rank() - 2;
  const Shape points = sublist(grid.shape, 1, rank + 1);
  require_shape(b, grid, joined(inserted(points, 0, x.shape[0]), {rank}), "the grid");
  // The elements are picked, never blended, so that Nearest suits any type.
  const bool picks = interpolation == Interpolation::Nearest;
  const DType type = x.type == DType::F64 && !picks ? x.type : compute_type(grid.type);
  const Planes planes(b, x, x.shape[0] * product(points) * (picks ? 1 : 1 << rank));
  return planes.map(b, joined({x.shape[0], x.shape[1]}, points), [&](const Position& p) {
    std::vector<SampleTaps> dimensions;
    for (int d = 0; d < rank; ++d) {
      const Expr given = cast(type, grid.at(joined(erased(p, 1), {rank - 1 - d}))) + 1;
      const Expr size = cast(type, x.shape[d + 2]);
      const Expr coordinate = align_corners ? given / 2 * (size - 1) : (given * size - 1) / 2;
      dimensions.push_back(taps_around(coordinate, x.shape[d + 2], interpolation, outside, align_corners));
    }
    Position source{p[0], p[1]};
    if (!picks) return cast(x.type, blend(planes, source, dimensions));
    Expr is_inside = boolean(true);
    for (const SampleTaps& taps : dimensions) {
      source.push_back(taps[0].place);
      is_inside = is_inside & taps[0].is_inside;
    }
    return planes.at(source, is_inside);
  });
}

Tensor affine_grid(Builder& b, const Tensor& matrices, const Shape& spatial, bool align_corners) {
  require_float(matrices, "theta");
  require_rank(matrices, 3, "theta");
  const int rank = static_cast<int>(spatial.size());
  require_shape(b, matrices, {matrices.shape[0], rank, rank + 1}, "theta");
  const DType type = compute_type(matrices.type);
  return b.map(joined(inserted(spatial, 0, matrices.shape[0]), {rank}), [&](const Position& p) {
    const auto entry = [&](int column) { return widen(matrices.at({p[0], p.back(), column})); };
    Expr sum = constant(type, 0);
    for (int d = rank - 1; d >= 0; --d) {
      const Expr span = align_corners ? max(spatial[d] - 1, 1) : spatial[d];
      const Expr coordinate = cast(type, p[d + 1] * 2 + (align_corners ? 0 : 1) - span) / cast(type, span);
      sum = sum + entry(rank - 1 - d) * coordinate;
    }
    return cast(matrices.type, sum + entry(rank));
  });
}

Tensor roi_align(Builder& b, const Tensor& x, const Regions& regions, int64_t density, bool takes_max,
                 bool half_pixel) {
  const Shape shape = validate(b, x, regions);
  if (density < 0 || density > INT16_MAX) user_error("a sampling ratio of {} is out of range", density);
  const DType type = compute_type(x.type);
  const auto edge = [&](const Expr& region, int d, bool is_far) {
    return corner(regions, type, region, d, is_far) - constant(type, half_pixel ? 0.5 : 0);
  };
  const auto bin_size = [&](const Expr& region, int d) {
    const Expr size = edge(region, d, true) - edge(region, d, false);
    return (half_pixel ? size : max(size, 1)) / cast(type, regions.bins[d]);
  };
  const auto points = [&](const Expr& region, int d) {
    return density > 0 ? int_constant(DType::I32, density) : whole(math::ceil(bin_size(region, d)));
  };
  Shape most(2, density);
  for (int d = 0; d < 2 && density == 0; ++d) {
    most[d] = most_of(b, regions, [&](const Expr& region) { return points(region, d); });
  }

  // For each region, bin and point along a dimension: the pixel before it, or else one of these, and how far past it
  // lies.
  constexpr int kFarOutside = -1;
  constexpr int kNoPoint = -2;
  Tensors pixels;
  Tensors fractions;
  for (int d = 0; d < 2; ++d) {
    const Shape line{shape[0], regions.bins[d], most[d]};
    const Expr extent = cast(type, x.shape[d + 2]);
    const auto coordinate = [&](const Position& p) {
      const Expr size = bin_size(p[0], d);
      const Expr within = (cast(type, p[2]) + constant(type, 0.5)) * size / cast(type, points(p[0], d));
      return edge(p[0], d, false) + cast(type, p[1]) * size + within;
    };
    const auto clamped = [&](const Position& p) { return clamp(coordinate(p), 0, extent - 1); };
    pixels.push_back(b.stored_map(line, [&](const Position& p) {
      const Expr is_near = ge(coordinate(p), -1) & le(coordinate(p), extent) & gt(x.shape[d + 2], 0);
      const Expr pixel = min(whole(floor(clamped(p))), size_as_i32(x.shape[d + 2]) - 1);
      return select(lt(cast(DType::I32, p[2]), points(p[0], d)), select(is_near, pixel, kFarOutside), kNoPoint);
    }));
    fractions.push_back(b.stored_map(line, [&](const Position& p) { return clamped(p) - floor(clamped(p)); }));
  }

  const ScalarOp op = takes_max ? ScalarOp::Max : ScalarOp::Add;
  const Planes planes(b, x, product(erased(shape, 1)) * product(most) * 4);
  const Tensor pooled = b.reduce(op, planes.arranged(shape), most, [&](const Position& place, const Position& k) {
    const Position p = planes.usual(place);
    Expr worst = int_constant(DType::I32, 0);
    std::vector<SampleTaps> dimensions;
    for (int d = 0; d < 2; ++d) {
      const Expr pixel = pixels[d].at({p[0], p[d + 2], k[d]});
      const Expr fraction = fractions[d].at({p[0], p[d + 2], k[d]});
      worst = min(worst, pixel);
      dimensions.push_back({tap_at(pixel, 1 - fraction, x.shape[d + 2], Outside::Edge, false),
                            tap_at(pixel + 1, fraction, x.shape[d + 2], Outside::Edge, false)});
    }
    const Expr value = blend(planes, {safe_index(regions.samples.at({p[0]}), x.shape[0]), p[1]}, dimensions, op);
    return select(ge(worst, 0), value, select(eq(worst, kNoPoint), tensor::identity_of(op, type), like(value, 0)));
  });
  return planes.map(b, shape, [&](const Position& p) {
    const Expr count = cast(type, max(points(p[0], 0), 0)) * cast(type, max(points(p[0], 1), 0));
    const Expr total = pooled.at(planes.arranged(p));
    return cast(x.type, select(gt(count, 0), takes_max ? total : total / count, like(count, 0)));
  });
}

Tensor roi_max_pool(Builder& b, const Tensor& x, const Regions& regions) {
  const Shape shape = validate(b, x, regions);
  const DType type = compute_type(x.type);
  const auto rounded = [&](const Expr& region, int d, bool is_far) {
    const Expr exact = corner(regions, type, region, d, is_far);
    return math::copysign(floor(abs(exact) + like(exact, 0.5)), exact);
  };
  const auto bin_size = [&](const Expr& region, int d) {
    return max(rounded(region, d, true) - rounded(region, d, false) + 1, 1) / cast(type, regions.bins[d]);
  };
  const auto limit = [&](const Position& p, int d, bool is_end) {
    const Expr within = cast(type, p[d + 2] + (is_end ? 1 : 0)) * bin_size(p[0], d);
    const Expr pixel = whole(rounded(p[0], d, false) + (is_end ? math::ceil(within) : floor(within)));
    return cast(DType::Index, clamp(pixel, 0, size_as_i32(x.shape[d + 2])));
  };
  Shape most;
  for (int d = 0; d < 2; ++d) {
    most.push_back(
        min(most_of(b, regions, [&](const Expr& r) { return whole(math::ceil(bin_size(r, d))) + 2; }), x.shape[d + 2]));
  }
  const Tensor peaks = b.reduce(ScalarOp::Max, shape, most, [&](const Position& p, const Position& k) {
    const Position pixel{limit(p, 0, false) + k[0], limit(p, 1, false) + k[1]};
    const Expr exists = lt(pixel[0], limit(p, 0, true)) & lt(pixel[1], limit(p, 1, true));
    const Expr value = x.at(joined({safe_index(regions.samples.at({p[0]}), x.shape[0]), p[1]}, pixel), exists);
    return select(exists, widen(value), tensor::identity_of(ScalarOp::Max, type));
  });
  return b.map(shape, [&](const Position& p) {
    const Expr has_pixels = lt(limit(p, 0, false), limit(p, 0, true)) & lt(limit(p, 1, false), limit(p, 1, true));
    return cast(x.type, select(has_pixels, peaks.at(p), constant(type, 0)));
  });
}

Tensor deformed_windows(Builder& b, const Tensor& x, const Window& window, const Tensor& offsets, const Tensor& mask,
                        int64_t groups) {
  require_float(x, "the input");
  require_same_type({x, offsets, mask});
  if (groups < 1 || groups > INT32_MAX) user_error("{} is not a number of offset groups", groups);
  b.check(eq(floor_mod(x.shape[1], groups), 0), "{} channels do not divide into {} groups", {x.shape[1], groups});
  const Sliding sliding(b, window, x);
  const int rank = x.rank() - 2;
  const Expr elements = product(window.sizes());
  const auto with_channels = [&](const Expr& channels) { return joined({x.shape[0], channels}, sliding.places()); };
  require_shape(b, offsets, with_channels(elements * groups * rank), "the offsets");
  if (mask.defined()) require_shape(b, mask, with_channels(elements * groups), "the mask");

  const Tensor read = b.map(inserted(with_channels(x.shape[1]), 2, elements), [&](const Position& p) {
    const Position place = sublist(p, 3);
    const Position regular = sliding.source(place, delinearize(p[2], window.sizes()));
    const Expr move = (groups == 1 ? 0 : floor_div(p[1], floor_div(x.shape[1], groups))) * elements + p[2];
    std::vector<SampleTaps> dimensions;
    for (int d = 0; d < rank; ++d) {
      const Expr offset = widen(offsets.at(joined({p[0], move * rank + d}, place)));
      dimensions.push_back(
          taps_around(cast(offset.type(), regular[d]) + offset, x.shape[d + 2], Interpolation::Linear, Outside::Zeros));
    }
    const Expr value = blend(Planes(x), {p[0], p[1]}, dimensions);
    return mask.defined() ? value * widen(mask.at(joined({p[0], move}, place))) : value;
  });
  return reshape(b, read, with_channels(x.shape[1] * elements));
}

}  // namespace isorun::compiler::ops
