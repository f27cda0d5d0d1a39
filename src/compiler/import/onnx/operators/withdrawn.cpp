// The experimental operators that left the standard with opset 10. Old converters wrote them, and ONNX Runtime runs
// them.

#include "compiler/import/onnx/named_activations.h"
#include "compiler/import/onnx/registry.h"
#include "compiler/ops/activation.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/lookup.h"
#include "compiler/ops/movement.h"

namespace isorun::compiler::import::onnx {
namespace {

/// The activation of the node's own name.
Outputs named_activation(NodeContext& node) {
  const ActivationKind& kind = find_activation(node.node().op_type);
  ops::require_float(node.input(0), "the input");
  return ops::unary_widened(node.builder, node.input(0), [&](const Expr& x) {
    return kind.apply(x, node.real("alpha", kind.alpha.value_or(0)), node.real("beta", kind.beta.value_or(0)));
  });
}

Outputs parametric_softplus(NodeContext& node) {
  ops::require_float(node.input(0), "the input");
  return ops::unary_widened(node.builder, node.input(0), [&](const Expr& x) {
    return ops::like(x, node.real("alpha")) * ops::softplus(x * ops::like(x, node.real("beta")));
  });
}

/// Scale, and ImageScaler, which also has a bias for each channel.
Outputs scale_image(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  ops::require_float(x, "the input");
  const Tensor bias = ops::table_of(b, DType::F32, node.reals("bias"));
  const bool has_bias = bias.shape[0] != Expr(0);
  if (has_bias) {
    ops::require_rank(x, 4, "the input");
    ops::require_shape(b, bias, {x.shape[1]}, "the bias");
  }
  return b.map(x.shape, [&](const Position& p) {
    const Expr element = ops::widen(x.at(p));
    const Expr scaled = element * ops::like(element, node.real("scale", 1));
    return cast(x.type, has_bias ? scaled + cast(scaled.type(), bias.at({p[1]})) : scaled);
  });
}

Outputs crop(NodeContext& node) {
  Builder& b = node.builder;
  Tensor x = node.input(0);
  ops::require_rank(x, 4, "the input");
  // Left, top, right and bottom.
  const Exprs border = ops::checked_shape(b, to_exprs(node.per_axis("border", 4, 0)));
  const bool has_sizes = !node.integers("scale", {}).empty();
  for (int d = 0; d < 2; ++d) {
    const Expr& start = border[1 - d];
    const Expr extent = x.shape[2 + d];
    const Expr count = has_sizes ? Expr(node.per_axis("scale", 2, 0)[d]) : extent - start - border[3 - d];
    b.check(ge(count, 0) & le(start + count, extent), "cannot take {} of {} pixels from {} on", {count, extent, start});
    x = ops::slice_axis(b, x, 2 + d, {start, max(count, 0)});
  }
  return x;
}

}  // namespace

void add_withdrawn_operators(Registry& registry) {
  registry.add("Affine", 1, named_activation);
  registry.add("ScaledTanh", 1, named_activation);
  registry.add("ParametricSoftplus", 1, parametric_softplus);
  registry.add("Scale", 1, scale_image);
  registry.add("ImageScaler", 1, scale_image);
  registry.add("Crop", 1, crop);
}

}  // namespace isorun::compiler::import::onnx
