// The com.microsoft operators that dequantise their inputs, do a float operator's work, and quantise its result.
#include "compiler/import/onnx/registry.h"
#include "compiler/import/onnx/window_attributes.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/activation.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/normalization.h"
#include "compiler/ops/pooling.h"
#include "compiler/ops/quantization.h"

namespace isorun::compiler::import::onnx {
namespace {

/// The scale at input `i` and the zero point after it, each of one element.
ops::Quantization quantization_at(const NodeContext& node, size_t i) {
  const auto parameter = [&](size_t k) {
    return node.has_input(k) ? ops::fill(node.builder, {}, node.scalar(k)) : Tensor();
  };
  return {ops::fill(node.builder, {}, node.scalar(i)), parameter(i + 1)};
}

/// Input `i`, which its scale and zero point follow, as real numbers.
Tensor real_input(const NodeContext& node, size_t i) {
  return ops::dequantize(node.builder, node.input(i), quantization_at(node, i + 1), DType::F32);
}

/// `result` quantised by the scale at input `scale`, to the type of input `like`.
Tensor quantized(const NodeContext& node, const Tensor& result, size_t scale, size_t like = 0) {
  return ops::quantize(node.builder, result, quantization_at(node, scale), node.input(like).type);
}

template <ScalarOp kOp>
Outputs arithmetic(NodeContext& node) {
  const Tensors operands{real_input(node, 0), real_input(node, 3)};
  return quantized(node, ops::elementwise(node.builder, operands, [](const Exprs& e) { return scalar_op(kOp, e); }), 6);
}

Outputs qlinear_leaky_relu(NodeContext& node) {
  const auto function = [&](const Expr& x) { return ops::leaky_relu(x, ops::like(x, node.real("alpha", 0.01f))); };
  return quantized(node, ops::unary(node.builder, real_input(node, 0), function), 3);
}

Outputs sigmoid(NodeContext& node) {
  const auto function = [](const Expr& x) { return math::sigmoid(x); };
  return quantized(node, ops::unary(node.builder, real_input(node, 0), function), 3);
}

Outputs qlinear_softmax(NodeContext& node) {
  const Tensor x = real_input(node, 0);
  const int axis = node.axis("axis", -1, x.rank());
  const Exprs axes = ops::axis_range(axis, node.integer("opset") < 13 ? x.rank() : axis + 1);
  return quantized(node, ops::softmax(node.builder, x, axes), 3);
}

Outputs qlinear_where(NodeContext& node) {
  ops::require_type(node.input(0), DType::Bool, "the condition");
  const Tensors operands{node.input(0), real_input(node, 1), real_input(node, 4)};
  const auto function = [](const Exprs& e) { return select(e[0], e[1], e[2]); };
  return quantized(node, ops::elementwise(node.builder, operands, function), 7, 1);
}

Outputs qlinear_concat(NodeContext& node) {
  Tensors parts{quantized(node, real_input(node, 2), 0, 2)};
  for (size_t i = 5; i < node.input_count(); i += 3) parts.push_back(quantized(node, real_input(node, i), 0, 2));
  return ops::concat(node.builder, parts, ops::normalize_axis(node.integer("axis"), parts[0].rank()));
}

Outputs reduce_mean(NodeContext& node) {
  const Tensor x = real_input(node, 0);
  const Exprs axes = node.integers("axes").empty() ? ops::axis_range(0, x.rank()) : to_exprs(node.integers("axes"));
  return quantized(node, ops::reduce(node.builder, ops::Reducer::Mean, x, axes, node.flag("keepdims", true)), 3);
}

/// `pool` takes and gives the channels in dimension 1.
Tensor pooled(const NodeContext& node, FunctionRef<Tensor(const Tensor&)> pool) {
  ops::require_min_rank(node.input(0), 3, "the input");
  const int channels = node.flag("channels_last") ? node.input(0).rank() - 1 : 1;
  const Tensor result = pool(ops::move_axis(node.builder, real_input(node, 0), channels, 1));
  return quantized(node, ops::move_axis(node.builder, result, 1, channels), 3);
}

Outputs qlinear_average_pool(NodeContext& node) {
  return pooled(node, [&](const Tensor& x) {
    return ops::average_pool(node.builder, x, read_window(node, x), node.flag("count_include_pad"));
  });
}

Outputs global_average_pool(NodeContext& node) {
  return pooled(node, [&](const Tensor& x) {
    return ops::reduce(node.builder, ops::Reducer::Mean, x, ops::axis_range(2, x.rank()), true);
  });
}

}  // namespace

void add_qlinear_operators(Registry& registry) {
  registry.add("com.microsoft", "QLinearAdd", 1, arithmetic<ScalarOp::Add>);
  registry.add("com.microsoft", "QLinearMul", 1, arithmetic<ScalarOp::Mul>);
  registry.add("com.microsoft", "QLinearLeakyRelu", 1, qlinear_leaky_relu);
  registry.add("com.microsoft", "QLinearSigmoid", 1, sigmoid);
  registry.add("com.microsoft", "QLinearSoftmax", 1, qlinear_softmax);
  registry.add("com.microsoft", "QLinearWhere", 1, qlinear_where);
  registry.add("com.microsoft", "QLinearConcat", 1, qlinear_concat);
  registry.add("com.microsoft", "QLinearReduceMean", 1, reduce_mean);
  registry.add("com.microsoft", "QLinearAveragePool", 1, qlinear_average_pool);
  registry.add("com.microsoft", "QLinearGlobalAveragePool", 1, global_average_pool);
}

}  // namespace isorun::compiler::import::onnx
