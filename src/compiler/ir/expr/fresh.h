#pragma once

#include "compiler/ir/expr/expr.h"

namespace isorun::compiler {

/// Makes Axes and Variables that are new. Two of one id and extent are the same node, so an id that was used twice
/// would capture the other's uses with no error.
///
/// Each stage of the compiler has a range of ids, above those of the expressions that it is given. Below them all are
/// the axes of a Tensor IR node and the parameters of a combiner, which are numbered by position. Trial
/// is for what a generator only tries out while it lists its candidates, and Probe for an expression that is
/// examined and dropped at once.
class FreshNames {
 public:
  enum class Scope : int64_t {
    Cluster = 1 << 10,
    Reshape = 1 << 18,
    Attention = 1 << 19,
    Plan = 1 << 20,
    Kernel = 1 << 21,
    Trial = 1 << 29,
    Probe = 1 << 30
  };

  explicit FreshNames(Scope scope) : first_(static_cast<int64_t>(scope)), next_(first_) {}

  /// Goes on after any of `axes` that are already of this scope.
  void avoid(std::span<const Expr> axes) {
    for (const Expr& taken : axes) {
      if (!taken.is_constant() && taken.id() >= next_ && taken.id() < 2 * first_) next_ = taken.id() + 1;
    }
  }

  Expr axis(const Expr& extent) { return compiler::axis(next_++, extent); }
  Expr variable(DType type) { return compiler::variable(next_++, type); }

  Exprs axes(std::span<const Expr> shape) {
    Exprs made;
    for (const Expr& extent : shape) made.push_back(axis(extent));
    return made;
  }

 private:
  int64_t first_;
  int64_t next_;
};

}  // namespace isorun::compiler
