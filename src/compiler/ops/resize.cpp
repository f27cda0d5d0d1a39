#include "compiler/ops/resize.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::ops {
namespace {

std::optional<double> constant_value(const Expr& e) {
  return e.is_constant() ? std::optional(to_double(e.type(), e.bits())) : std::nullopt;
}

/// The geometry of one resized dimension, in floats of one type.
class Ruler {
 public:
  Ruler(const ResizeAxis& change, const Expr& extent, const ResizeMethod& method, DType type)
      : change_(change), extent_(extent), method_(method), type_(type) {}

  int axis() const { return change_.axis; }
  const Expr& size() const { return change_.size; }
  const Expr& extent() const { return extent_; }
  Expr number(const Expr& value) const { return cast(type_, value); }
  Expr scale() const { return change_.scale.defined() ? number(change_.scale) : number(size()) / number(extent_); }

  /// The scale, if it is a whole constant.
  std::optional<int64_t> whole_scale() const {
    const int64_t factor = estimate(size()) / std::max<int64_t>(estimate(extent_), 1);
    if (factor < 1 || size() != extent_ * factor) return std::nullopt;
    if (change_.scale.defined() && constant_value(change_.scale) != static_cast<double>(factor)) return std::nullopt;
    return factor;
  }

  /// A Bool host value.
  Expr changes_nothing() const {
    const bool keeps_scale = !change_.scale.defined() || constant_value(change_.scale) == 1;
    const bool keeps_ends = method_.coordinates != Coordinates::Crop ||
                            (constant_value(change_.start) == 0 && constant_value(change_.end) == 1);
    return boolean(keeps_scale && keeps_ends) & eq(size(), extent_);
  }

  /// Where output `place` lies in the input.
  Expr coordinate(const Expr& place) const {
    const Expr o = number(place);
    const Expr half = like(o, 0.5);
    const Expr last = number(extent_ - 1);
    const Expr exact_size = change_.scale.defined() ? scale() * number(extent_) : number(size());
    switch (method_.coordinates) {
      case Coordinates::HalfPixel: return unscaled(o + half) - half;
      case Coordinates::HalfPixelSymmetric:
        return number(extent_) * half * (1 - number(size()) / exact_size) + unscaled(o + half) - half;
      case Coordinates::HalfPixelOrZero: return select(gt(size(), 1), unscaled(o + half) - half, like(o, 0));
      case Coordinates::HalfPixelShifted: return select(eq(scale(), 1), o, unscaled(o + half));
      case Coordinates::AlignCorners: return select(gt(size(), 1), o * last / number(size() - 1), like(o, 0));
      case Coordinates::Asymmetric: return unscaled(o);
      case Coordinates::Crop: break;
    }
    const Expr start = number(change_.start);
    const Expr end = number(change_.end);
    return select(gt(size(), 1), start * last + o * (end - start) * last / number(size() - 1),
                  (start + end) * last * half);
  }

  /// A whole float as the nearest position in the input.
  Expr clamped(const Expr& whole) const {
    const DType type = estimate(extent_) <= INT32_MAX ? DType::I32 : DType::I64;
    return max(min(cast(type, whole), cast(type, extent_ - 1)), 0);
  }

 private:
  /// A ratio of sizes is rounded first, as in ONNX Runtime. That decides the places that lie on a border.
  Expr unscaled(const Expr& o) const { return o / scale(); }

  ResizeAxis change_;
  Expr extent_;
  ResizeMethod method_;
  DType type_;
};

Expr round_as(NearestRounding rounding, const Expr& x, const Expr& scale) {
  // ONNX Runtime takes what lies this near to a tie for one.
  const Expr slack = like(x, 1e-6);
  const Expr past_half = x - floor(x) - like(x, 0.5);
  switch (rounding) {
    case NearestRounding::HalfDown: return select(gt(past_half, slack), math::ceil(x), floor(x));
    case NearestRounding::HalfUp: return select(lt(past_half, -slack), floor(x), math::ceil(x));
    case NearestRounding::Down: return floor(x);
    case NearestRounding::UpIfShrinking: return select(lt(scale, 1), math::ceil(x), floor(x));
    case NearestRounding::Up: break;
  }
  return math::ceil(x);
}

/// Whether enlarging by a whole factor simply repeats each element.
bool repeats_elements(const ResizeMethod& method) {
  switch (method.coordinates) {
    case Coordinates::HalfPixel:
    case Coordinates::HalfPixelSymmetric:
    case Coordinates::HalfPixelOrZero:
      return method.rounding == NearestRounding::HalfDown || method.rounding == NearestRounding::HalfUp;
    case Coordinates::HalfPixelShifted:
    case Coordinates::Asymmetric:
      return method.rounding == NearestRounding::Down || method.rounding == NearestRounding::UpIfShrinking;
    default: return false;
  }
}

Tensor resize_nearest(Builder& b, const Tensor& x, const Ruler& ruler, const ResizeMethod& method) {
  const int axis = ruler.axis();
  const Shape shape = replaced(x.shape, axis, ruler.size());
  if (const std::optional<int64_t> factor = ruler.whole_scale(); factor && repeats_elements(method)) {
    return b.map(shape, [&](const Position& p) { return x.at(replaced(p, axis, floor_div(p[axis], *factor))); });
  }
  const Tensor sources = b.stored_map({ruler.size()}, [&](const Position& o) {
    return ruler.clamped(round_as(method.rounding, ruler.coordinate(o[0]), ruler.scale()));
  });
  return b.map(shape,
               [&](const Position& p) { return x.at(replaced(p, axis, cast(DType::Index, sources.at({p[axis]})))); });
}

/// For each tap and output: the position in the input, and its weight.
struct Taps {
  Tensor sources;
  Tensor weights;
};

Taps find_taps(Builder& b, const Ruler& ruler, const ResizeMethod& method) {
  const int radius = method.interpolation == Interpolation::Linear ? 1 : 2;
  const Expr stretch = method.antialias ? min(ruler.scale(), 1) : ruler.number(1);
  // An empty output has scale 0, and needs no taps.
  const Expr reach =
      method.antialias ? read_size(b, select(gt(ruler.size(), 0), math::ceil(radius / stretch), 0)) : radius;
  const Shape shape{2 * reach, ruler.size()};
  const auto source = [&](const Position& p) { return floor(ruler.coordinate(p[1])) + ruler.number(p[0] + 1 - reach); };
  const auto weight = [&](const Position& p) {
    const Expr full = filter_weight(method, (source(p) - ruler.coordinate(p[1])) * stretch);
    const Expr inside = ge(source(p), 0) & lt(source(p), ruler.number(ruler.extent()));
    return method.exclude_outside ? select(inside, full, like(full, 0)) : full;
  };
  const Tensor sources = b.stored_map(shape, [&](const Position& p) { return ruler.clamped(source(p)); });
  if (!method.antialias && !method.exclude_outside) return {sources, b.stored_map(shape, weight)};
  const Tensor totals = b.reduce(ScalarOp::Add, {shape[1]}, {shape[0]},
                                 [&](const Position& p, const Position& tap) { return weight({tap[0], p[0]}); });
  return {sources, b.stored_map(shape, [&](const Position& p) { return weight(p) / totals.at({p[1]}); })};
}

Tensor resize_filtered(Builder& b, const Tensor& x, const Ruler& ruler, const ResizeMethod& method) {
  constexpr int64_t kMostUnrolled = 4;
  const int axis = ruler.axis();
  const Taps taps = find_taps(b, ruler, method);
  const auto term = [&](const Position& p, const Position& tap) {
    const Expr source = cast(DType::Index, taps.sources.at({tap[0], p[axis]}));
    return ruler.number(x.at(replaced(p, axis, source))) * taps.weights.at({tap[0], p[axis]});
  };
  const Shape shape = replaced(x.shape, axis, ruler.size());
  const int64_t count = taps.weights.shape[0].as_int().value_or(0);
  if (count == 0 || count > kMostUnrolled) return b.reduce(ScalarOp::Add, shape, {taps.weights.shape[0]}, term);
  return b.map(shape, [&](const Position& p) {
    Expr sum = term(p, {0});
    for (int64_t tap = 1; tap < count; ++tap) sum = sum + term(p, {tap});
    return sum;
  });
}

/// The two neighbours of each output along one dimension, and the weight of the second. Where `halves_edge`, a Bool
/// host value, the last element is both neighbours of what lies on or beyond it, with half the weight for each.
struct Neighbours {
  Neighbours(Builder& b, const Ruler& ruler, const Expr& halves_edge) : axis(ruler.axis()) {
    const Expr last = ruler.number(ruler.extent() - 1);
    const auto place = [&](const Expr& o) { return max(min(ruler.coordinate(o), last), 0); };
    sources = b.stored_map({2, ruler.size()},
                           [&](const Position& p) { return ruler.clamped(floor(place(p[1])) + ruler.number(p[0])); });
    shares = b.stored_map({ruler.size()}, [&](const Position& o) {
      return select(halves_edge & eq(place(o[0]), last), like(last, 0.5), place(o[0]) - floor(place(o[0])));
    });
  }

  int axis;
  Tensor sources;
  Tensor shares;
};

/// The weighted sum of the corners around output `p`, with the last dimension changing fastest. The two weights of a
/// side add up to `unit`, whose type the sum has.
Expr mix_corners(const Tensor& x, const Position& p, const std::vector<Neighbours>& sides, const Expr& unit) {
  Expr sum;
  for (int corner = 0; corner < 1 << sides.size(); ++corner) {
    Position source = p;
    Expr weight;
    for (size_t k = 0; k < sides.size(); ++k) {
      const Neighbours& side = sides[sides.size() - 1 - k];
      const int tap = corner >> k & 1;
      source[side.axis] = cast(DType::Index, side.sources.at({tap, p[side.axis]}));
      const Expr second = cast(unit.type(), side.shares.at({p[side.axis]}) * cast(DType::F32, unit));
      const Expr own = tap == 1 ? second : unit - second;
      weight = k == 0 ? own : weight * own;
    }
    const Expr term = weight * cast(unit.type(), x.at(source));
    sum = corner == 0 ? term : sum + term;
  }
  return sum;
}

/// Truncation shows each rounding on the way, so these are ONNX Runtime's: all dimensions of the image at once, in F32,
/// or for 8-bit images with their channels last in fixed point.
Tensor interpolate_and_truncate(Builder& b, const Tensor& x, const Shape& shape, const std::vector<Ruler>& rulers) {
  const auto ruler_of = [&](int axis) {
    const auto found = std::ranges::find(rulers, axis, &Ruler::axis);
    return found != rulers.end() ? *found : Ruler({axis, x.shape[axis]}, x.shape[axis], {}, DType::F32);
  };
  const auto stays = [&](int axis) { return ruler_of(axis).changes_nothing(); };
  const Expr has_channels_last = x.rank() == 4 ? !stays(1) & stays(0) & stays(3) : boolean(false);
  std::vector<Neighbours> sides;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr is_of_image =
        select(has_channels_last, boolean(axis == 1 || axis == 2), boolean(x.rank() < 4 || axis >= 2));
    if (!is_of_image.is_false() || !stays(axis).is_true()) sides.emplace_back(b, ruler_of(axis), is_of_image);
  }
  return b.map(shape, [&](const Position& p) {
    const Expr whole = cast(x.type, mix_corners(x, p, sides, constant(DType::F32, 1)));
    if (has_channels_last.is_false() || bit_width(x.type) != 8) return whole;
    constexpr int kUnit = 1024;
    std::vector<Neighbours> plane = sides;
    std::erase_if(plane, [](const Neighbours& side) { return side.axis != 1 && side.axis != 2; });
    const Expr fine = mix_corners(x, p, plane, int_constant(DType::I32, kUnit));
    return select(has_channels_last, cast(x.type, fine / (kUnit * kUnit)), whole);
  });
}

/// Resizes one dimension after another.
Tensor resize_in_passes(Builder& b, Tensor x, std::vector<Ruler> rulers, const ResizeMethod& method) {
  // Like Pillow, PyTorch and ONNX Runtime begin with the last dimension of an image of integers, and round each pass.
  const bool rounds_passes = method.antialias && !is_float(x.type);
  // Along the last dimensions elements are fetched one by one, so those are done while the tensor is smallest.
  std::ranges::stable_sort(rulers, {}, [&](const Ruler& ruler) {
    // An image of any size is mostly larger than the fixed one that a network takes.
    const bool is_fitted = ruler.size().is_constant() && !ruler.extent().is_constant();
    const bool grows = !is_fitted && estimate(ruler.size()) >= estimate(ruler.extent());
    return grows || rounds_passes ? 2 * x.rank() - ruler.axis() : ruler.axis();
  });
  const DType type = x.type;
  for (const Ruler& ruler : rulers) {
    if (method.interpolation == Interpolation::Nearest) {
      x = resize_nearest(b, x, ruler, method);
      continue;
    }
    x = resize_filtered(b, x, ruler, method);
    if (rounds_passes) x = unary(b, x, [&](const Expr& e) { return cast(type, floor(e + like(e, 0.5))); });
  }
  return x;
}

}  // namespace

Expr filter_weight(const ResizeMethod& method, const Expr& distance) {
  const Expr t = abs(distance);
  if (method.interpolation == Interpolation::Linear) return max(1 - t, 0);
  const Expr a = like(t, method.cubic_coefficient);
  const Expr near = ((a + 2) * t - (a + 3)) * t * t + 1;
  const Expr far = (((t - 5) * t + 8) * t - 4) * a;
  return select(le(t, 1), near, select(lt(t, 2), far, like(t, 0)));
}

Expr scaled_size(Builder& b, const Expr& size, const Expr& scale) {
  // Most scales are exact in a few bits, and keep the size a simple expression.
  constexpr int64_t kDenominator = 64;
  if (const std::optional<double> value = constant_value(scale)) {
    if (!(*value > 0 && *value <= INT32_MAX)) user_error("a scale of {} is out of range", *value);
    const double numerator = *value * kDenominator;
    if (numerator == std::floor(numerator)) return floor_div(size * static_cast<int64_t>(numerator), kDenominator);
  }
  return read_size(b, cast(scale.type(), size) * scale);
}

Tensor resize(Builder& b, const Tensor& x, const std::vector<ResizeAxis>& axes, const ResizeMethod& method) {
  if (method.interpolation != Interpolation::Nearest) require_number(x, "the input");
  std::vector<Ruler> rulers;
  Shape shape = x.shape;
  for (const ResizeAxis& change : axes) {
    const Ruler ruler(change, x.shape[change.axis], method, x.type == DType::F64 ? DType::F64 : DType::F32);
    shape[change.axis] = checked_size(b, change.size, "cannot resize to {} elements", {change.size});
    const Expr stays = ruler.changes_nothing();
    // Models give sizes for the batch and the channels too.
    if (change.axis < x.rank() - 2 ? !likely(b, stays) : !proves(b, stays)) rulers.push_back(ruler);
  }
  for (const Ruler& ruler : rulers) {
    b.check(gt(ruler.extent(), 0) | eq(ruler.size(), 0), "cannot resize an empty dimension to {} elements",
            {ruler.size()});
  }
  // A point of more dimensions has too many corners.
  constexpr int kMostDimensions = 5;
  const bool truncates = method.truncates && method.interpolation == Interpolation::Linear && !method.antialias &&
                         !is_float(x.type) && !rulers.empty() && x.rank() <= kMostDimensions;
  const Tensor result =
      truncates ? interpolate_and_truncate(b, x, shape, rulers) : resize_in_passes(b, x, rulers, method);
  return b.map(shape, [&](const Position& p) {
    Expr value = cast(x.type, is_float(x.type) || !is_float(result.type) ? result.at(p) : round_even(result.at(p)));
    if (method.coordinates != Coordinates::Crop) return value;
    for (const Ruler& ruler : rulers) {
      const Expr place = ruler.coordinate(p[ruler.axis()]);
      value =
          select(lt(place, 0) | gt(place, ruler.number(ruler.extent() - 1)), like(value, method.outside_value), value);
    }
    return value;
  });
}

}  // namespace isorun::compiler::ops
