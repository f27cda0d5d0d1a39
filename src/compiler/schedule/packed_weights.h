#pragma once

#include "compiler/ir/expr/blocked_weights.h"
#include "compiler/schedule/stages.h"

namespace isorun::compiler::schedule {

/// The second operand of a contraction as a matrix of blocked weights.
struct WeightMatrix {
  ContractAxes axes;
  BlockedWeights weights;
  /// The Axes that `weights` depend on. `matrix` is the constant 0 unless there are several matrices to choose from.
  Expr matrix;
  Expr column;
  Expr step;
  /// The matrix that a point of the contraction takes, as a mixture of experts chooses it.
  Expr chosen;

  int64_t columns() const { return estimate(column.extent()); }
  int64_t k() const { return estimate(step.extent()); }
};

std::optional<WeightMatrix> find_weight_matrix(const Contraction& group, int64_t least_block, FreshNames& names);

/// Blocked weights laid out anew, as narrow as they were stored.
///
/// A code is cut into planes of 8, 4, 2 or 1 bits. In each plane, a run of neighbours along K is a whole number of
/// words. Scales and the like are computed from the fields that the model stores, each at its own block length.
class PackedWeights {
 public:
  struct Layout {
    /// The columns whose weights lie together.
    int panel = 16;
    /// Neighbours along K lie in so many equal parts of a word, so that one shift and mask finds them all.
    int parts = 2;
    /// With more than one, this many runs of a column lie together. Otherwise each word lies beside the next column's.
    int runs_together = 1;
  };

  struct Plane {
    int buffer = 0;
    int bits = 0;
    /// The place of its lowest bit in a code.
    int first_bit = 0;
    /// Of one run.
    int words = 0;
  };

  /// Where a plane keeps one place of a run.
  struct Field {
    Expr word;
    Expr shift;
  };

  struct Parameters {
    Expr zero;
    Expr scale;
    Expr offset;
  };

  /// The weights from `place` of a run on, as many as `values`, are values * scale.
  struct Scaled {
    int place = 0;
    Exprs values;
    Expr scale;
  };

  /// Adds the packings to `plan`, which must outlive this.
  PackedWeights(WeightMatrix source, const Layout& layout, Plan& plan);

  const WeightMatrix& source() const { return source_; }
  const BlockedWeights& format() const { return source_.weights; }
  const Layout& layout() const { return layout_; }
  const std::vector<Plane>& planes() const { return planes_; }
  int run() const { return run_; }
  /// Of a column, padding included.
  int64_t runs() const { return runs_; }
  /// Within a run, the parameters change only after so many places.
  int steady_places() const;

  /// The functions below take columns that count through all the matrices. This is the first of the chosen one.
  Expr first_column() const;
  Expr word_address(const Plane& plane, const Expr& column, const Expr& run, const Expr& word) const;
  Field field(const Plane& plane, const Expr& place) const;
  /// F32 expressions of Loads.
  Parameters parameters(const Expr& column, const Expr& step) const;

  /// The codes of `count` neighbours from `place` of a run, each `shift` bits up in its part of a U32. `words` are
  /// those of the run, by plane.
  Expr codes(const std::vector<Exprs>& words, int place, int count, int shift) const;
  /// How far up the lowest bits of a code lie in their word.
  int shift_of(int place) const;
  /// The steady places from `first` of a run on, as F32. `shares_exponent` saves an operation for each, unless the
  /// device can mask and set bits in one.
  Scaled as_floats(const std::vector<Exprs>& words, int first, const Parameters& parameters,
                   bool shares_exponent = false) const;
  /// One weight, as F32.
  Expr at(const Expr& column, const Expr& step) const;

 private:
  /// Fields of the parameters that have one block length, and share a word.
  struct ParameterWord {
    int64_t block = 0;
    Exprs fields;
    int bits = 0;
    int buffer = 0;
  };

  /// level - zero as F32, for a code that is `shift` bits up, and lies within 23 bits.
  Expr centered(const Expr& code, int shift, const Expr& zero) const;
  /// The bits of a code's power of two plus the code, cut from a word whose exponent is all ones.
  Expr raised_by_mask(const Exprs& words, int place, int shift) const;
  /// code - zero, given those bits.
  Expr lowered(const Expr& raised, int shift, const Expr& zero) const;
  int64_t panels() const;
  /// `e` at a column and step of the padded matrices.
  Expr placed(const Expr& e, const Expr& panel, const Expr& column, const Expr& step) const;
  void pack_plane(int bits, int first_bit);
  void add_fields(const Expr& parameter);
  void pack_parameters(ParameterWord& word);
  int64_t blocks(const ParameterWord& word) const;

  WeightMatrix source_;
  Layout layout_;
  Plan& plan_;
  int run_;
  int64_t runs_;
  std::vector<Plane> planes_;
  std::vector<ParameterWord> words_;
  /// The buffer of F32 levels, if the format has any.
  int levels_ = -1;
};

}  // namespace isorun::compiler::schedule
