#include "compiler/ops/training.h"

#include "compiler/import/onnx/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/normalization.h"

namespace isorun::compiler::import::onnx {
namespace {

Tensor loss_of(const NodeContext& node, const Tensor& logs) {
  using enum ops::LossReduction;
  const auto reduction = node.choice<ops::LossReduction>("reduction", {{"mean", Mean}, {"sum", Sum}, {"none", None}});
  const auto ignored = node.has("ignore_index") ? std::optional(node.integer("ignore_index")) : std::nullopt;
  return ops::negative_log_likelihood(node.builder, logs, node.input(1), node.optional_input(2), ignored, reduction);
}

Outputs negative_log_likelihood_loss(NodeContext& node) { return loss_of(node, node.input(0)); }

Outputs softmax_cross_entropy_loss(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& scores = node.input(0);
  const Tensor logs = ops::log_softmax(b, ops::widen(b, scores), {1});
  return Tensors{ops::convert(b, loss_of(node, logs), scores.type), ops::convert(b, logs, scores.type)};
}

/// After the rate and the step count, the inputs are `kinds` lists with a tensor for each parameter: the parameters,
/// their gradients, and what the optimiser keeps. The outputs are the same lists without the gradients.
Tensors optimize(const NodeContext& node, size_t kinds, FunctionRef<Exprs(const ops::Step&, const Exprs&)> update) {
  const Tensors lists = node.inputs(2);
  if (lists.size() % kinds != 0)
    user_error("it needs 2 inputs and {} for each parameter, not {}", kinds, node.input_count());
  const size_t count = lists.size() / kinds;
  const Expr rate = node.scalar(0);
  const Expr steps = node.scalar(1);
  Tensors results;
  for (size_t output = 0; output < (kinds - 1) * count; ++output) {
    Tensors operands;
    for (size_t kind = 0; kind < kinds; ++kind) operands.push_back(lists[kind * count + output % count]);
    ops::require_float(operands[0], "each parameter");
    ops::require_same_type(operands);
    results.push_back(ops::elementwise(node.builder, operands, [&](Exprs e) {
      for (Expr& element : e) element = ops::widen(element);
      e[1] = e[1] + e[0] * ops::like(e[0], node.real("norm_coefficient", 0));
      const DType wide = e[0].type();
      return cast(operands[0].type, update({cast(wide, rate), cast(wide, steps)}, e)[output / count]);
    }));
  }
  return results;
}

Outputs adagrad(NodeContext& node) {
  return optimize(node, 3, [&](const ops::Step& step, const Exprs& e) {
    return ops::adagrad(step, e, node.real("decay_factor", 0), node.real("epsilon", 1e-6f));
  });
}

Outputs adam(NodeContext& node) {
  return optimize(node, 4, [&](const ops::Step& step, const Exprs& e) {
    Exprs next = ops::adam(step, e, node.real("alpha", 0.9f), node.real("beta", 0.999f), node.real("epsilon", 1e-6f));
    next[0] = next[0] * ops::like(next[0], 1 - node.real("norm_coefficient_post", 0));
    return next;
  });
}

Outputs momentum(NodeContext& node) {
  const bool nesterov = node.choice<bool>("mode", {{"standard", false}, {"nesterov", true}});
  return optimize(node, 3, [&](const ops::Step& step, const Exprs& e) {
    return ops::momentum(step, e, node.real("alpha"), node.real("beta"), nesterov);
  });
}

}  // namespace

void add_training_operators(Registry& registry) {
  registry.add("NegativeLogLikelihoodLoss", 12, negative_log_likelihood_loss);
  registry.add("SoftmaxCrossEntropyLoss", 12, softmax_cross_entropy_loss);
  registry.add("ai.onnx.preview.training", "Adagrad", 1, adagrad);
  registry.add("ai.onnx.preview.training", "Adam", 1, adam);
  registry.add("ai.onnx.preview.training", "Momentum", 1, momentum);
}

}  // namespace isorun::compiler::import::onnx
