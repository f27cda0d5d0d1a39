#pragma once

#include "compiler/ops/dimensions.h"

/// Losses, and the steps of optimisers.
namespace isorun::compiler::ops {

enum class LossReduction : uint8_t { None, Sum, Mean };

/// Minus the element of `logs`, [batch, classes, rest...], at each of `labels`, [batch, rest...], times that class's
/// weight. `weights` may be undefined. The label `ignored` has no weight, and a mean is over the weights.
Tensor negative_log_likelihood(Builder& b, const Tensor& logs, const Tensor& labels, const Tensor& weights,
                               std::optional<int64_t> ignored, LossReduction reduction);

/// The scalars of a step, in the type of the elements: the learning rate, and how many steps came before.
struct Step {
  Expr rate;
  Expr count;
};

// Each takes elements: a parameter, its gradient, and what the optimiser keeps for it. It gives the new parameter, and
// what it keeps next.

Exprs adagrad(const Step& step, const Exprs& elements, double decay, double epsilon);
Exprs adam(const Step& step, const Exprs& elements, double alpha, double beta, double epsilon);
Exprs momentum(const Step& step, const Exprs& elements, double alpha, double beta, bool nesterov);

}  // namespace isorun::compiler::ops
