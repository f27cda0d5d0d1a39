#include "compiler/ops/window.h"

#include <numeric>

namespace isorun::compiler::ops {
namespace {

/// By Euclid's algorithm.
int64_t modular_inverse(int64_t number, int64_t modulus) {
  int64_t inverse = 0;
  int64_t next_inverse = 1;
  for (int64_t rest = modulus, next = number % modulus; next != 0; rest = std::exchange(next, rest % next)) {
    inverse = std::exchange(next_inverse, inverse - rest / next * next_inverse);
  }
  return (inverse + modulus) % modulus;
}

}  // namespace

Shape Window::sizes() const {
  Shape shape;
  for (const WindowAxis& axis : axes) shape.push_back(axis.size);
  return shape;
}

void validate(const Window& window, const Tensor& x) {
  require_rank(x, static_cast<int>(window.axes.size()) + 2, "the input");
  const auto require_in_range = [](std::string_view what, const Expr& value, int64_t least) {
    if (value.is_constant() && (*value.as_int() < least || *value.as_int() > INT32_MAX)) {
      user_error("a {} of {} is out of range", what, *value.as_int());
    }
  };
  for (const WindowAxis& axis : window.axes) {
    require_in_range("kernel size", axis.size, 1);
    require_in_range("stride", axis.stride, 1);
    require_in_range("dilation", axis.dilation, 1);
    require_in_range("padding", axis.before, -INT32_MAX);
    require_in_range("padding", axis.after, -INT32_MAX);
  }
}

Sliding::Sliding(Builder& b, const Window& window, const Tensor& x) : axes_(window.axes), round_up_(window.round_up) {
  validate(window, x);
  extents_ = sublist(x.shape, 2);
  for (size_t d = 0; d < axes_.size(); ++d) {
    WindowAxis& axis = axes_[d];
    const Expr& extent = extents_[d];
    if (window.padding != Padding::Explicit) {
      places_.push_back(ceil_div(extent, axis.stride));
      const Expr total = max(axis.span() - 1 - floor_mod(extent - 1, axis.stride), 0);
      axis.before = window.padding == Padding::SameUpper ? floor_div(total, 2) : ceil_div(total, 2);
      axis.after = total - axis.before;
      continue;
    }
    const Expr room = extent + axis.before + axis.after - axis.span();
    Expr count = (round_up_ ? ceil_div(room, axis.stride) : floor_div(room, axis.stride)) + 1;
    if (round_up_) count = min(count, ceil_div(extent + axis.before, axis.stride));
    places_.push_back(checked_size(b, count, "a window of {} does not fit in {} elements padded by {} and {}",
                                   {axis.span(), extent, axis.before, axis.after}));
  }
}

Position Sliding::source(const Position& place, const Position& offset) const {
  Position position;
  for (size_t d = 0; d < axes_.size(); ++d) {
    position.push_back(place[d] * axes_[d].stride + offset[d] * axes_[d].dilation - axes_[d].before);
  }
  return position;
}

Expr Sliding::is_inside(const Position& source) const {
  Expr inside = boolean(true);
  for (size_t d = 0; d < axes_.size(); ++d) {
    inside = inside & ge(source[d], 0);
    if (round_up_ || !le(axes_[d].after, 0).is_true()) inside = inside & lt(source[d], extents_[d]);
  }
  return inside;
}

Expr Sliding::count(const Position& place, bool padding_counts) const {
  const Position start = source(place, Position(axes_.size(), 0));
  Expr count = 1;
  for (size_t d = 0; d < axes_.size(); ++d) {
    const WindowAxis& axis = axes_[d];
    const bool runs_over = round_up_ || (!padding_counts && !le(axis.after, 0).is_true());
    const Expr limit = padding_counts ? extents_[d] + axis.after : extents_[d];
    const Expr first = padding_counts ? 0 : max(ceil_div(-start[d], axis.dilation), 0);
    const Expr end = runs_over ? min(ceil_div(limit - start[d], axis.dilation), axis.size) : axis.size;
    count = count * max(end - first, 0);
  }
  return count;
}

Phases::Phases(const WindowAxis& window)
    : axis(window),
      common(std::gcd(axis.stride, axis.dilation)),
      count(axis.stride / common),
      shift(axis.dilation / common),
      taps(ceil_div(axis.size, count)) {}

Expr Phases::phase_at(const Expr& place) const {
  return floor_mod(floor_div(place, common) * modular_inverse(shift, count), count);
}

Expr Phases::step_at(const Expr& place) const {
  return floor_div(axis.dilation == 1 ? place : place - phase_at(place) * axis.dilation, axis.stride);
}

}  // namespace isorun::compiler::ops
