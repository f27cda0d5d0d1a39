#include "compiler/ops/normalization.h"

#include "compiler/import/stablehlo/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::stablehlo {
namespace {

/// Views tensors as [1, features, others...], which is how ops/ takes them.
class Features {
 public:
  explicit Features(Context& c) : c_(c), along_(c.dimension("feature_index", c.input(0).rank())) {}

  Tensor view(size_t operand) const {
    ops::require_shape(c_.b, c_.input(operand), c_.input(0).shape, "each operand");
    ops::require_float(c_.input(operand), "each operand");
    return ops::unsqueeze(c_.b, ops::move_axis(c_.b, c_.input(operand), along_, 0), {0});
  }
  Tensor restore(const Tensor& x) const { return ops::move_axis(c_.b, ops::squeeze(c_.b, x, {0}), 0, along_); }

  ops::Reduction others(const Tensor& x) const { return {c_.b, x.shape, ops::erased(ops::axis_range(0, x.rank()), 1)}; }
  double epsilon() const { return c_.attributes.real_at("epsilon"); }

 private:
  Context& c_;
  int along_;
};

Results inference(Context& c) {
  const Features features(c);
  ops::require_rank(c.input(1), 1, "the scale");
  return features.restore(
      ops::batch_norm(c.b, features.view(0), {c.input(3), c.input(4)}, c.input(1), c.input(2), features.epsilon()));
}

Results training(Context& c) {
  const Features features(c);
  ops::require_rank(c.input(1), 1, "the scale");
  const Tensor x = features.view(0);
  const ops::Reduction others = features.others(x);
  const ops::Moments kept = ops::moments(others, x);
  const ops::Moments moments{others.drop_axes(kept.mean), others.drop_axes(kept.variance)};
  return Tensors{features.restore(ops::batch_norm(c.b, x, moments, c.input(1), c.input(2), features.epsilon())),
                 ops::convert(c.b, moments.mean, x.type), ops::convert(c.b, moments.variance, x.type)};
}

Results gradient(Context& c) {
  const Features features(c);
  const Tensor x = features.view(0);
  const Tensor incoming = features.view(4);
  ops::require_same_type(c.inputs());
  for (const Tensor& list : c.inputs(1, 4)) ops::require_shape(c.b, list, {x.shape[1]}, "the scale, mean and variance");
  const auto of_feature = [&](size_t operand, const Position& p) { return ops::widen(c.input(operand).at({p[1]})); };
  const auto deviation = [&](const Position& p) {
    return sqrt(of_feature(3, p) + constant(compute_type(x.type), features.epsilon()));
  };
  const auto normal = [&](const Position& p) { return (ops::widen(x.at(p)) - of_feature(2, p)) / deviation(p); };
  const auto slope = [&](const Position& p) { return ops::widen(incoming.at(p)); };

  const ops::Reduction others = features.others(x);
  const Tensor of_offset = others.fold(ScalarOp::Add, slope);
  const Tensor of_scale = others.fold(ScalarOp::Add, [&](const Position& p) { return slope(p) * normal(p); });
  const Tensor of_input = c.b.map(x.shape, [&](const Position& p) {
    const Expr shared = others.at(of_offset, p) + normal(p) * others.at(of_scale, p);
    return cast(x.type, (slope(p) - shared / cast(shared.type(), others.count())) * of_feature(1, p) / deviation(p));
  });
  return Tensors{features.restore(of_input), ops::convert(c.b, others.drop_axes(of_scale), x.type),
                 ops::convert(c.b, others.drop_axes(of_offset), x.type)};
}

}  // namespace

void add_normalization_operators(Registry& registry) {
  registry.add("batch_norm_inference", inference);
  registry.add("batch_norm_training", training);
  registry.add("batch_norm_grad", gradient);
}

}  // namespace isorun::compiler::import::stablehlo
