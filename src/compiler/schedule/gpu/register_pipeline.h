#pragma once

#include "compiler/schedule/writer.h"

namespace isorun::compiler::schedule {

/// A loop in which each step begins with some stores, whose loads are started several steps earlier and wait in
/// registers. It hides the latency of memory where a target has no asynchronous copies.
class RegisterPipeline {
 public:
  /// Starts the loads of the first `held` steps. `stores` depend on `step`, an Axis of `steps`, which `held` divides.
  /// Nothing may write what they load.
  RegisterPipeline(Writer& writer, Expr step, Expr steps, int held, Stores stores);

  /// Writes the loop. Each step is `before_stores(step)`, the stores, and `body(step, carried)`, which gives what is
  /// carried on.
  Exprs run(const Exprs& initial, FunctionRef<void(const Expr&)> before_stores,
            FunctionRef<Exprs(const Expr&, const Exprs&)> body);

 private:
  /// The values of `loads_` at `step`, if `exists` holds, and else `otherwise`.
  Exprs start_loads(const Expr& step, const Expr& exists, const Exprs& otherwise);
  void store(const Expr& step, const Exprs& loaded);

  Writer& writer_;
  Expr step_;
  Expr steps_;
  Stores stores_;
  Exprs loads_;
  /// Of each load.
  std::vector<int> lanes_;
  /// The values of the loads, for each of the first steps.
  std::vector<Exprs> first_;
};

}  // namespace isorun::compiler::schedule
