#pragma once

#include "compiler/schedule/gpu/attention_tiling.h"

namespace isorun::compiler::schedule {

/// FlashAttention's online softmax, on scores that a subgroup holds as a row of MatrixMultiply's results. Of its 16
/// queries, a thread has one in the upper half and one in the lower, and four threads share each.
///
/// Lists of pairs have two lanes in each: for every 8 keys, the upper row's and then the lower row's.
class FragmentSoftmax {
 public:
  using ByRow = std::array<Expr, 2>;

  /// What a thread knows of its two rows. The totals are over its own keys.
  struct Progress {
    ByRow peaks;
    ByRow totals;

    static constexpr int kSize = 4;
    static Progress start();
    static Progress from(const Exprs& all) { return {{all[0], all[1]}, {all[2], all[3]}}; }
    Exprs flat() const { return {peaks[0], peaks[1], totals[0], totals[1]}; }
  };

  struct Weights {
    Exprs pairs;
    /// The share that is left of what each row has gathered so far.
    ByRow decays;
  };

  /// The scores of `keys` keys, still in terms of their dot products.
  struct PlannedScores {
    Exprs dots;
    Exprs masked;
    Exprs plain;
    Expr is_plain;
    /// A positive factor that `plain` and `masked` each still lack. It joins the subtraction of the peak.
    Expr plain_factor;
    Expr masked_factor;
  };

  /// `first_query` is the subgroup's, and `lane` the thread's place in that. The references must outlive this.
  FragmentSoftmax(Writer& writer, const Attention& group, const AttentionOperands& attention, ExprMap batch,
                  const Expr& first_query, const Expr& lane);

  /// Keys are taken `step_keys` at a time. Some of what the scores read may be fetched now.
  PlannedScores plan_scores(const KeyRange& range, const Expr& first_key, int keys, int step_keys,
                            size_t most_early_loads);
  /// `fragments` hold the dot products, end to end.
  Weights weigh(const PlannedScores& planned, const kernel::Values& fragments, Progress& progress);

  /// The weights in the operands' type. They lie just as the first operand of a product must.
  kernel::Values as_operand(const Weights& weights);

  /// Of a difference of scores or peaks, which have a unit of this class's own.
  Expr exp(const Expr& x);
  /// Adds up the totals of the threads that share each row.
  ByRow sum_rows(const ByRow& totals);
  void store_statistics(const Progress& last, const Expr& condition);
  /// A row of fragments that has each row's value in its lanes.
  Expr spread(const ByRow& rows, int lanes);
  /// The place of one of the thread's rows among the subgroup's.
  Expr row_of(int half) const { return floor_div(lane_, kSharers) + half * 8; }
  Expr is_first_sharer() const { return eq(floor_mod(lane_, kSharers), 0); }

 private:
  static constexpr int kSharers = 4;

  /// Weights that are rounded to 16 bits do with the device's own power of two.
  bool is_binary() const { return attention_.type() != DType::F32; }
  Expr in_own_unit(const Expr& score, const Expr& dot) const;
  kernel::Values scores_from(const PlannedScores& planned, const kernel::Values& fragments);
  Expr combine(ScalarOp op, const Expr& a, const Expr& b);
  Expr fold_lanes(ScalarOp op, const Expr& pair);
  Expr fold_row(ScalarOp op, Expr value);

  Writer& writer_;
  const Attention& group_;
  const AttentionOperands& attention_;
  ExprMap batch_;
  Expr first_query_;
  Expr lane_;
};

}  // namespace isorun::compiler::schedule
