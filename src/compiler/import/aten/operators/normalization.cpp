#include "compiler/ops/normalization.h"
#include "compiler/import/aten/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/norms.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::aten {
namespace {

Tensor argument_or_filled(Context& c, std::string_view name, const Tensor& x, double value) {
  ops::require_min_rank(x, 2, "the input");
  return c.has(name) ? c.tensor(name) : ops::fill(c.b, {x.shape[1]}, constant(x.type, value));
}

Exprs normalized_axes(Context& c, const Tensor& x) {
  const int count = static_cast<int>(c.sizes("normalized_shape").size());
  ops::require_min_rank(x, count, "the input");
  return ops::axis_range(x.rank() - count, x.rank());
}

Results layer_norm(Context& c) {
  c.ignore("cudnn_enable");
  const Tensor x = c.operand("input");
  const ops::Normalized normal = ops::layer_norm(c.b, x, normalized_axes(c, x), c.optional_tensor("weight"),
                                                 c.optional_tensor("bias"), c.real("eps", 1e-5));
  return Tensors{normal.result, normal.mean, normal.inverse_deviation};
}

Results rms_norm(Context& c) {
  const Tensor x = c.operand("input");
  const double least =
      x.type == DType::F64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
  const ops::Normalized normal =
      ops::rms_norm(c.b, x, normalized_axes(c, x), c.optional_operand("weight"), c.real("eps", least));
  return Tensors{normal.result, normal.inverse_deviation};
}

Tensor inverse_deviation(Builder& b, const Tensor& variance, double epsilon) {
  return ops::unary(b, variance, [&](const Expr& e) { return 1 / sqrt(e + ops::like(e, epsilon)); });
}

Results group_norm(Context& c) {
  c.ignore("cudnn_enabled N C HxW");
  const Tensor x = c.operand("input");
  const Expr groups = c.size(c.has("group") ? "group" : "num_groups");
  const double epsilon = c.real("eps", 1e-5);
  const Tensor result = ops::group_norm(c.b, x, groups, argument_or_filled(c, "weight", x, 1),
                                        argument_or_filled(c, "bias", x, 0), epsilon);
  if (c.node.outputs.size() == 1) return result;
  const Tensor rows = ops::reshape(c.b, x, {x.shape[0], groups, floor_div(product(ops::sublist(x.shape, 1)), groups)});
  const ops::Reduction over(c.b, rows.shape, {2});
  const ops::Moments moments = ops::moments(over, rows);
  return Tensors{result, over.drop_axes(moments.mean),
                 inverse_deviation(c.b, over.drop_axes(moments.variance), epsilon)};
}

/// The running mean and variance once they have moved toward those of `count` elements, if the node has them.
Tensors moved_statistics(Context& c, const ops::Moments& measured, const Expr& count) {
  if (!c.has("running_mean")) return {};
  const DType type = measured.mean.type;
  const Expr momentum = c.scalar("momentum", type);
  const auto moved = [&](std::string_view name, const Tensor& latest, const Expr& factor) {
    return ops::elementwise(c.b, {c.tensor(name), latest}, [&](const Exprs& e) {
      return cast(type, e[0]) * (1 - momentum) + e[1] * factor * momentum;
    });
  };
  return {moved("running_mean", measured.mean, constant(type, 1)),
          moved("running_var", measured.variance, cast(type, count) / cast(type, count - 1))};
}

void update_statistics(Context& c, const Tensors& moved) {
  if (moved.empty()) return;
  c.update("running_mean", moved[0]);
  c.update("running_var", moved[1]);
}

/// In training mode it measures the batch. A functional form then gives the running statistics, and others change them.
Results batch_norm(Context& c, bool measures) {
  c.ignore("cudnn_enabled momentum");
  const Tensor x = c.operand("input");
  if (x.shape == Shape{0}) {
    c.ignore("weight bias running_mean running_var eps");
    return x;
  }
  const Tensor scale = argument_or_filled(c, "weight", x, 1);
  const Tensor bias = argument_or_filled(c, "bias", x, 0);
  const double epsilon = c.real("eps");
  const bool is_functional = c.node.target.find("_functional") != std::string::npos;
  if (!measures) {
    const ops::Moments running{c.tensor("running_mean"), c.tensor("running_var")};
    const Tensor result = ops::batch_norm(c.b, x, running, scale, bias, epsilon);
    return is_functional ? Tensors{result, {}, {}, running.mean, running.variance} : Tensors{result};
  }
  const ops::Reduction over(c.b, x.shape, ops::erased(ops::axis_range(0, x.rank()), 1));
  const ops::Moments kept = ops::moments(over, x);
  const ops::Moments measured{over.drop_axes(kept.mean), over.drop_axes(kept.variance)};
  Tensors results{ops::batch_norm(c.b, x, measured, scale, bias, epsilon), measured.mean,
                  inverse_deviation(c.b, measured.variance, epsilon)};
  const Tensors moved = moved_statistics(c, measured, over.count());
  if (is_functional) results.insert(results.end(), moved.begin(), moved.end());
  if (!is_functional) update_statistics(c, moved);
  return results;
}

Results instance_norm(Context& c) {
  if (!c.flag("use_input_stats")) return batch_norm(c, false);
  c.ignore("cudnn_enabled momentum");
  const Tensor x = c.operand("input");
  const Tensor scale = argument_or_filled(c, "weight", x, 1);
  const ops::Reduction over(c.b, x.shape, ops::axis_range(2, x.rank()));
  const ops::Moments each = ops::moments(over, x);
  const auto across_batch = [&](const Tensor& moment) {
    return ops::reduce(c.b, ops::Reducer::Mean, over.drop_axes(moment), {0}, false);
  };
  update_statistics(c, moved_statistics(c, {across_batch(each.mean), across_batch(each.variance)}, over.count()));
  return ops::group_norm(c.b, x, x.shape[1], scale, argument_or_filled(c, "bias", x, 0), c.real("eps"));
}

Results weight_norm(Context& c) {
  const Tensor direction = c.tensor("v");
  Exprs axes = ops::axis_range(0, direction.rank());
  if (const int64_t kept = c.integer("dim", 0); kept != -1)
    axes = ops::erased(axes, ops::normalize_axis(kept, direction.rank()));
  return ops::elementwise(c.b, {direction, c.tensor("g"), ops::vector_norm(c.b, direction, 2, axes, true)},
                          [](const Exprs& e) { return ops::widen(e[0]) * (cast(e[2].type(), e[1]) / e[2]); });
}

}  // namespace

void add_normalization_operators(Registry& registry) {
  registry.add("layer_norm native_layer_norm", layer_norm);
  registry.add("rms_norm _fused_rms_norm", rms_norm);
  registry.add("group_norm native_group_norm", group_norm);
  registry.add(
      "batch_norm native_batch_norm _native_batch_norm_legit.default,no_stats _native_batch_norm_legit_functional",
      [](Context& c) { return batch_norm(c, c.flag("training")); });
  registry.add("_native_batch_norm_legit_no_training _batch_norm_no_update",
               [](Context& c) { return batch_norm(c, false); });
  registry.add("instance_norm", instance_norm);
  registry.add("_weight_norm", weight_norm);
}

}  // namespace isorun::compiler::import::aten
