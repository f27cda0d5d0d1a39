#pragma once

#include "compiler/schedule/gpu/operand.h"

namespace isorun::compiler::schedule {

/// Where a matrix-vector kernel gets its inputs. For one row, each group may do the work of a chain's producer for
/// itself, which is quicker than a launch between two products.
class StreamPrologue {
 public:
  /// It takes on the producer among the plan's neighbours if it can, and if the kernel `has_one_row` and few `groups`.
  /// The inputs are read as `type`, up to `width` at a time.
  StreamPrologue(const Contraction& group, const ContractAxes& axes, DType type, int width, bool has_one_row,
                 const Expr& groups, const Target& target, Plan& plan);

  bool takes_producer() const { return takes_producer_; }
  /// They lie along K. Their value may use the Variables that `fold` gives.
  const MatrixOperand& inputs() const { return inputs_; }

  /// The producer's folds, in the steps that one thread of `writer` takes. Thread t has vectors t, t + threads and so
  /// on.
  std::vector<Stage> steps(Writer& writer) const;
  /// Runs them with all the threads of the group, and gives their results. `held` are loads that are already done.
  ExprMap fold(Writer& writer, const ExprMap& held) const;

 private:
  std::vector<Stage> steps_of(Writer& writer, const Stage& stage) const;

  MatrixOperand inputs_;
  bool takes_producer_ = false;
  /// Along the K of `inputs_`.
  std::vector<Stage> folds_;
};

}  // namespace isorun::compiler::schedule
