#include "compiler/ops/normalization.h"
#include "compiler/import/onnx/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/generation.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::onnx {
namespace {

double epsilon(const NodeContext& node) { return node.real("epsilon", 1e-5f); }

/// The axis attribute and all axes after it.
Exprs trailing_axes(const NodeContext& node, int64_t fallback) {
  const int rank = node.input(0).rank();
  return ops::axis_range(node.axis("axis", fallback, rank), rank);
}

/// Before opset 13 the input is seen as a matrix.
Exprs softmax_axes(const NodeContext& node) {
  return node.opset() < 13 ? trailing_axes(node, node.input(0).rank() > 1 ? 1 : 0) : Exprs{node.integer("axis", -1)};
}

Outputs softmax(NodeContext& node) { return ops::softmax(node.builder, node.input(0), softmax_axes(node)); }

Outputs log_softmax(NodeContext& node) { return ops::log_softmax(node.builder, node.input(0), softmax_axes(node)); }

Outputs hardmax(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  const bool flattens = node.opset() < 13;
  const int first = node.axis("axis", flattens ? 1 : -1, x.rank());
  const Tensor rows = flattens ? ops::flatten(b, x, first) : x;
  const int axis = flattens ? 1 : first;
  // An empty row has no peak, but needs none, so it gets one element.
  Shape filled = rows.shape;
  filled[axis] = max(filled[axis], 1);
  const Tensor candidates = b.map(filled, [&](const Position& p) { return rows.at(p, lt(p[axis], rows.shape[axis])); });
  const Tensor peaks = ops::arg_extreme(b, candidates, axis, true, false);
  const Tensor marks = ops::one_hot(b, peaks, rows.shape[axis], axis, constant(x.type, 0), constant(x.type, 1), false);
  return ops::reshape(b, marks, x.shape);
}

Outputs layer_normalization(NodeContext& node) {
  Builder& b = node.builder;
  // Before the standard had this operator, ONNX Runtime's took a scale of another type, which is then the result's.
  const DType type = node.input(1).type;
  const Tensor x = type == node.input(0).type ? node.input(0) : ops::widen(b, node.input(0));
  const ops::Normalized normal =
      ops::layer_norm(b, x, trailing_axes(node, -1), node.input(1), node.optional_input(2), epsilon(node));
  const DType stash = node.type("stash_type", DType::F32);
  return Tensors{ops::convert(b, normal.result, type), ops::convert(b, normal.mean, stash),
                 ops::convert(b, normal.inverse_deviation, stash)};
}

Outputs rms_normalization(NodeContext& node) {
  return ops::rms_norm(node.builder, node.input(0), trailing_axes(node, -1), node.input(1), epsilon(node)).result;
}

Outputs instance_normalization(NodeContext& node) {
  const Tensor& x = node.input(0);
  ops::require_min_rank(x, 2, "the input");
  return ops::group_norm(node.builder, x, x.shape[1], node.input(1), node.input(2), epsilon(node));
}

Outputs group_normalization(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  ops::require_min_rank(x, 2, "the input");
  const int64_t groups = node.integer("num_groups");
  // Before opset 21 the scale and bias have an element for each group.
  const auto per_channel = [&](const Tensor& given) {
    if (node.opset() >= 21 || groups < 1) return given;
    ops::require_shape(b, given, {groups}, "the scale and bias");
    return b.map({x.shape[1]}, [&](const Position& c) { return given.at({floor_div(c[0] * groups, x.shape[1])}); });
  };
  const Tensor scale = per_channel(node.input(1));
  return ops::group_norm(b, x, groups, scale, per_channel(node.input(2)), epsilon(node));
}

Outputs batch_normalization(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  const Tensor& scale = node.input(1);
  const ops::Moments running{node.input(3), node.input(4)};
  const bool trains = node.opset() >= 14 ? node.flag("training_mode") : node.wants_output(1);
  if (x.rank() == 1 && !trains) {
    const Tensor column = ops::reshape(b, x, {x.shape[0], 1});
    return ops::reshape(b, ops::batch_norm(b, column, running, scale, node.input(2), epsilon(node)), x.shape);
  }
  if (!trains) return ops::batch_norm(b, x, running, scale, node.input(2), epsilon(node));

  ops::require_min_rank(x, scale.rank() + 1, "the input");
  const ops::Reduction over(b, x.shape, ops::inserted(ops::axis_range(scale.rank() + 1, x.rank()), 0, 0));
  const ops::Moments kept = ops::moments(over, x);
  const ops::Moments seen{over.drop_axes(kept.mean), over.drop_axes(kept.variance)};
  const double momentum = node.real("momentum", 0.9f);
  const auto blend = [&](const Tensor& old, const Tensor& fresh) {
    return ops::elementwise(b, {old, fresh}, [&](const Exprs& e) {
      return cast(old.type, cast(fresh.type, e[0]) * ops::like(e[1], momentum) + e[1] * ops::like(e[1], 1 - momentum));
    });
  };
  return Tensors{ops::batch_norm(b, x, seen, scale, node.input(2), epsilon(node)), blend(running.mean, seen.mean),
                 blend(running.variance, seen.variance), ops::convert(b, seen.mean, x.type),
                 ops::convert(b, seen.variance, x.type)};
}

Exprs statistics_axes(const NodeContext& node) {
  const int rank = node.input(0).rank();
  if (node.opset() < 9) return node.flag("across_channels") ? Exprs{0, 1, 2, 3} : Exprs{0, 2, 3};
  const Ints axes = node.integers("axes", {0, 2, 3});
  return axes.empty() ? ops::axis_range(0, rank) : to_exprs(axes);
}

Outputs mean_variance_normalization(NodeContext& node) {
  const Tensor& x = node.input(0);
  const ops::Reduction over(node.builder, x.shape, statistics_axes(node));
  const ops::Moments moments = ops::moments(over, x);
  return ops::elementwise(node.builder, {x, moments.mean, moments.variance}, [&](const Exprs& e) {
    const Expr centered = ops::widen(e[0]) - e[1];
    const Expr deviation = sqrt(e[2]) + ops::like(e[2], node.real("epsilon", 1e-9f));
    return cast(x.type, node.flag("normalize_variance", true) ? centered / deviation : centered);
  });
}

Outputs lp_normalization(NodeContext& node) {
  return ops::lp_normalize(node.builder, node.input(0), node.axis("axis", -1, node.input(0).rank()),
                           node.integer("p", 2));
}

Outputs lrn(NodeContext& node) {
  const int64_t size = node.integer("size");
  return ops::local_response_norm(node.builder, node.input(0), size, node.real("bias", 1),
                                  node.real("alpha", 1e-4f) / static_cast<double>(size), node.real("beta", 0.75f));
}

}  // namespace

void add_normalization_operators(Registry& registry) {
  registry.add("Softmax", 1, softmax);
  registry.add("LogSoftmax", 1, log_softmax);
  registry.add("Hardmax", 1, hardmax);
  // ONNX Runtime's optimiser has put LayerNormalization into models of every opset.
  registry.add("LayerNormalization", 1, layer_normalization);
  registry.add("RMSNormalization", 23, rms_normalization);
  registry.add("InstanceNormalization", 1, instance_normalization);
  registry.add("GroupNormalization", 18, group_normalization);
  registry.add("BatchNormalization", 1, batch_normalization);
  registry.add("MeanVarianceNormalization", 1, mean_variance_normalization);
  registry.add("LpNormalization", 1, lp_normalization);
  registry.add("LRN", 1, lrn);
}

}  // namespace isorun::compiler::import::onnx
