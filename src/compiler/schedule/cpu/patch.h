#pragma once

#include "compiler/schedule/stages.h"

namespace isorun::compiler::schedule {

/// The first operand of a convolution, arranged so that each tap reads the same lines from a later place.
///
/// Rows are counted on a grid that is wider than the output by the window's reach, so that a step of the window is a
/// fixed number of places. The sums at the extra places are dropped. A stride splits the input into planes, one for
/// each phase. A line holds the summed axes that are no such taps. With no taps, this is the plain matrix of rows.
class Patch {
 public:
  /// A summed axis of which `stride` steps move the operand as far as `dilation` steps of the row axis number `row`.
  struct Tap {
    Expr axis;
    size_t row = 0;
    int64_t stride = 1;
    int64_t dilation = 1;

    int64_t size() const { return *axis.extent().as_int(); }
    int64_t phases() const { return std::min(stride, size()); }
    int64_t reach() const { return (size() - 1) / stride * dilation; }
  };

  /// Every arrangement of `operand`, the one without taps first.
  static std::vector<Patch> list(const Expr& operand, const Exprs& rows, const Exprs& summed);

  /// The summed axes that are taps, and those that lie along a line.
  Exprs tap_axes() const;
  const Exprs& line_axes() const { return line_axes_; }

  /// The places up to the last row, and how many more its taps read.
  Expr places() const;
  int64_t reach() const;
  int64_t planes() const;

  /// Where a tap, numbered in row-major order, reads.
  struct Shift {
    Expr plane;
    Expr places;
  };
  Shift shift_of(Writer& writer, const Expr& tap) const;

  /// The row axes at a place, and whether it is a row at all.
  struct Row {
    ExprMap at;
    Expr exists;
  };
  Row row_at(Writer& writer, const Expr& place) const;

  /// `operand` at a place of a plane, over the line's axes. It loads nothing that no tap reads.
  Expr line_at(Writer& writer, const Expr& operand, const Expr& plane, const Expr& place) const;

 private:
  Patch(Exprs rows, const Exprs& summed, std::vector<Tap> taps);

  int64_t pitch_of(const Tap& tap) const;
  Exprs phase_shape() const;

  Exprs rows_;
  std::vector<Tap> taps_;
  Exprs line_axes_;
  Exprs grid_;
};

}  // namespace isorun::compiler::schedule
