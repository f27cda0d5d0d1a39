#pragma once

#include "compiler/schedule/stages.h"

namespace isorun::compiler::schedule {

/// What a matrix-vector kernel does with its sums. It takes on the readers of a chain if each of their points needs
/// only columns that one worker can have, as a gate and a rotary embedding do.
///
/// Workers take the columns by their *places*. Those are in order, unless the readers pair distant columns: then a
/// worker's second eight are the partners of its first.
class StreamEpilogue {
 public:
  StreamEpilogue(const Contraction& group, const ContractAxes& axes, Plan& plan);

  bool takes_readers() const { return takes_readers_; }
  /// A place past the last gives such a column.
  Expr column_at(const Expr& place) const;

  /// The stores for one sum, whose place is `first` + `local`. The former is that of a worker. `sum_at` gives the sum
  /// at any such `local` of the same worker.
  Stores stores(const ExprMap& batch, const Expr& row, const Expr& first, const Expr& local,
                FunctionRef<Expr(const Expr&)> sum_at, const Expr& valid) const;

 private:
  /// A Load of the product's result, and its column, where `column_` is from `first` up to `end`.
  struct Use {
    Expr load;
    Expr column;
    int64_t first = 0;
    int64_t end = 0;
  };

  /// Adds to `stores_`, or gives false.
  bool take(const Exprs& axes, const Store& store, int result, std::vector<Use>& uses);
  /// Sets `distance_` and `columns_`, or gives false.
  bool pair_columns(const std::vector<Use>& uses);

  Expr row_;
  Expr column_;
  Expr accumulator_;
  /// The product's own, at `row_` and `column_`.
  Stores own_;

  bool takes_readers_ = false;
  /// Those of the readers, likewise, and the column of each Load of the result in them.
  Stores stores_;
  ExprMap columns_;
  /// From a column to its partner; 0 if the places are in order.
  int64_t distance_ = 0;
};

}  // namespace isorun::compiler::schedule
