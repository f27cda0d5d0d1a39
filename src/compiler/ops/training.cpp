#include "compiler/ops/training.h"

#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/reduction.h"

namespace isorun::compiler::ops {

Tensor negative_log_likelihood(Builder& b, const Tensor& logs, const Tensor& labels, const Tensor& weights,
                               std::optional<int64_t> ignored, LossReduction reduction) {
  require_float(logs, "the input");
  require_min_rank(logs, 2, "the input");
  require_integer(labels, "the labels");
  require_shape(b, labels, erased(logs.shape, 1), "the labels");
  const Expr& classes = logs.shape[1];
  b.check(gt(classes, 0) | eq(labels.elements(), 0), "there are labels, but no classes");
  if (weights.defined()) require_shape(b, weights, {classes}, "the weights");

  const DType type = compute_type(logs.type);
  const auto counts = [&](const Position& p) {
    return ignored ? ne(cast(DType::I64, labels.at(p)), int_constant(DType::I64, *ignored)) : boolean(true);
  };
  const auto judge = [&](const Position& p) {
    return tensor::Verdict{(!counts(p)) | is_between(labels.at(p), 0, classes - 1), labels.at(p)};
  };
  b.check_elements(labels.shape, judge, "label {} is out of range for {} classes", {classes});
  const auto label = [&](const Position& p) { return safe_index(labels.at(p), classes); };
  const Tensor shares = b.map(labels.shape, [&](const Position& p) {
    return weights.defined() ? cast(type, weights.at({label(p)}, counts(p))) : cast(type, counts(p));
  });
  Tensor losses = b.map(labels.shape, [&](const Position& p) {
    return -widen(logs.at(inserted(p, 1, label(p)), counts(p))) * shares.at(p);
  });
  const auto total = [&](const Tensor& x) { return reduce(b, Reducer::Sum, x, axis_range(0, x.rank()), false); };
  if (reduction != LossReduction::None) losses = total(losses);
  if (reduction == LossReduction::Mean) losses = binary(b, losses, total(shares), std::divides<Expr>());
  return convert(b, losses, logs.type);
}

Exprs adagrad(const Step& step, const Exprs& elements, double decay, double epsilon) {
  const Expr& gradient = elements[1];
  const Expr squares = elements[2] + gradient * gradient;
  const Expr rate = step.rate / (step.count * like(gradient, decay) + 1);
  return {elements[0] - rate * gradient / (sqrt(squares) + like(gradient, epsilon)), squares};
}

Exprs adam(const Step& step, const Exprs& elements, double alpha, double beta, double epsilon) {
  const Expr& gradient = elements[1];
  const auto average = [](const Expr& old, const Expr& fresh, double kept) {
    return old * like(old, kept) + fresh * like(old, 1 - kept);
  };
  const auto filled = [&](double kept) { return 1 - math::pow(like(gradient, kept), step.count); };
  const Expr mean = average(elements[2], gradient, alpha);
  const Expr square = average(elements[3], gradient * gradient, beta);
  const Expr rate = select(gt(step.count, 0), step.rate * sqrt(filled(beta)) / filled(alpha), step.rate);
  return {elements[0] - rate * (mean / (sqrt(square) + like(gradient, epsilon))), mean, square};
}

Exprs momentum(const Step& step, const Exprs& elements, double alpha, double beta, bool nesterov) {
  const Expr& gradient = elements[1];
  const Expr kept = like(gradient, alpha);
  const Expr velocity = elements[2] * kept + select(gt(step.count, 0), gradient * like(gradient, beta), gradient);
  return {elements[0] - step.rate * (nesterov ? gradient + velocity * kept : velocity), velocity};
}

}  // namespace isorun::compiler::ops
