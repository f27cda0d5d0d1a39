#pragma once

#include "compiler/schedule/gpu/operand.h"

/// Which operands tensor copies can fetch.
namespace isorun::compiler::schedule {

/// An operand as the tensor of a TensorMap. Lists of dimensions begin with the contiguous one.
struct TensorSource {
  int buffer = 0;
  DType type = DType::F16;
  bool is_k_major = true;
  /// Host values, in elements.
  Expr offset = 0;
  Exprs sizes;
  Exprs strides;
  /// Of a matrix: how much further on it lies for the group's batch axes.
  Expr base = 0;

  /// Of a convolution's input. Its dimensions are the channels, one for each window, and the images.
  std::vector<TensorMap::Window> windows;
  /// How many places there are along each dimension after the channels, with the outermost first.
  Exprs places;
  /// The axes that K runs over, with the channels last; and in their terms, the tap's distance along each window.
  Exprs summed;
  Exprs taps;

  /// The coordinates of the first tap of the window at `position` in `places`.
  Exprs window_corner(const Expr& channel, const Exprs& position) const;
};

/// The image that `load` reads through a window, if it does, whatever its strides. `summed` has the channels last.
std::optional<TensorSource> match_window(const Expr& load, const Exprs& places, const Exprs& summed);

/// Nothing, unless `operand` is a matrix or a window as it lies in memory, with aligned lines.
std::optional<TensorSource> as_tensor_source(const MatrixOperand& operand);

/// The same for an operand that may first be made plain. `is_k_major` is how it must lie.
TensorSource make_tensor_source(MatrixOperand operand, bool is_k_major, const Target& target, Plan& plan);

}  // namespace isorun::compiler::schedule
