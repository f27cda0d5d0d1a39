#pragma once

#include "compiler/ops/dimensions.h"

/// The sliding windows of convolution and pooling. Tensors are [batch, channels, spatial...].
namespace isorun::compiler::ops {

enum class Padding : uint8_t {
  Explicit,
  /// As much as gives ceil(size / stride) windows. An odd element goes at the end, or for SameLower at the start.
  SameUpper,
  SameLower,
};

/// How a window moves along one dimension.
struct WindowAxis {
  Expr size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Expr before = 0;
  Expr after = 0;

  /// From its first element to its last.
  Expr span() const { return (size - 1) * dilation + 1; }
};

struct Window {
  std::vector<WindowAxis> axes;
  Padding padding = Padding::Explicit;
  /// Keeps a last window that runs past the padding, unless it starts after the input.
  bool round_up = false;

  Shape sizes() const;
};

/// Refuses a window that does not have one sane axis for each spatial dimension of `x`.
void validate(const Window& window, const Tensor& x);

/// A window placed on an input.
class Sliding {
 public:
  Sliding(Builder& b, const Window& window, const Tensor& x);

  /// The spatial shape of the result.
  const Shape& places() const { return places_; }
  /// With their padding worked out.
  const std::vector<WindowAxis>& axes() const { return axes_; }

  /// The spatial position in the input of element `offset` of the window at `place`.
  Position source(const Position& place, const Position& offset) const;
  /// Whether such a position lies in the input rather than in padding.
  Expr is_inside(const Position& source) const;
  /// How many elements of the window at `place` lie in the input, or with `padding_counts` in it or its padding.
  Expr count(const Position& place, bool padding_counts) const;

 private:
  Shape extents_;
  std::vector<WindowAxis> axes_;
  bool round_up_;
  Shape places_;
};

/// One dimension of a window that spreads each input over its elements, as a transposed convolution does.
///
/// Input i and window element k meet at i * stride + k * dilation. With k = phase + tap * count, that is
/// (i + tap * shift) * stride + phase * dilation: for each phase, an ordinary window over the taps.
struct Phases {
  explicit Phases(const WindowAxis& window);

  /// The phase that reaches `place`, if any does.
  Expr phase_at(const Expr& place) const;
  /// Whether any does.
  Expr reaches(const Expr& place) const { return eq(floor_mod(place, common), 0); }
  /// The i + tap * shift that reaches `place`.
  Expr step_at(const Expr& place) const;

  WindowAxis axis;
  int64_t common;
  int64_t count;
  int64_t shift;
  Expr taps;
};

}  // namespace isorun::compiler::ops
