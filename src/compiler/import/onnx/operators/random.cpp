#include <bit>

#include "compiler/import/onnx/random_state.h"
#include "compiler/import/onnx/registry.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::onnx {
namespace {

using ops::like;

ops::RandomKey key_of(const NodeContext& node) {
  if (!node.has("seed")) return next_key(node.builder, std::nullopt);
  return next_key(node.builder, std::bit_cast<uint32_t>(static_cast<float>(node.real("seed"))));
}

/// The type and shape of the result: from attributes, or with kLike from the input.
template <bool kLike>
Tensor result_form(const NodeContext& node) {
  const Tensor form{
      .type = node.type("dtype", kLike ? node.input(0).type : DType::F32),
      .shape = kLike ? node.input(0).shape : ops::checked_shape(node.builder, to_exprs(node.integers("shape")))};
  ops::require_float(form, "the result");
  return form;
}

Tensor stretched(Builder& b, const Tensor& x, double scale, double shift, DType type) {
  return ops::unary(b, x, [&](const Expr& e) { return cast(type, e * like(e, scale) + like(e, shift)); });
}

template <bool kLike>
Outputs random_uniform(NodeContext& node) {
  const Tensor form = result_form<kLike>(node);
  const double low = node.real("low", 0);
  return stretched(node.builder, ops::random_uniform(node.builder, key_of(node), form.type, form.shape),
                   node.real("high", 1) - low, low, form.type);
}

template <bool kLike>
Outputs random_normal(NodeContext& node) {
  const Tensor form = result_form<kLike>(node);
  return stretched(node.builder, ops::random_normal(node.builder, key_of(node), form.type, form.shape),
                   node.real("scale", 1), node.real("mean", 0), form.type);
}

Outputs bernoulli(NodeContext& node) {
  const Tensor& chances = node.input(0);
  ops::require_float(chances, "the input");
  const Tensor draws = ops::random_uniform(node.builder, key_of(node), chances.type, chances.shape);
  return ops::elementwise(node.builder, {draws, chances}, [&](const Exprs& e) {
    return cast(node.type("dtype", chances.type), lt(e[0], ops::widen(e[1])));
  });
}

Outputs multinomial(NodeContext& node) {
  const Tensor classes = ops::random_classes(node.builder, key_of(node), node.input(0), node.integer("sample_size", 1));
  return ops::convert(node.builder, classes, node.type("dtype", DType::I32));
}

Outputs dropout(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  const auto keep_all = [&] {
    return Tensors{x, ops::fill(b, x.shape, constant(node.opset() < 10 ? x.type : DType::Bool, 1))};
  };
  if (!node.has_input(2)) return keep_all();
  const auto drop_some = [&] {
    ops::require_float(x, "the input");
    const Expr ratio = cast(DType::F32, node.has_input(1) ? node.scalar(1) : constant(DType::F32, 0.5));
    const ops::RandomKey key =
        next_key(b, node.has("seed") ? std::optional<uint32_t>(node.integer("seed")) : std::nullopt);
    const Tensor kept = ops::unary(b, ops::random_uniform(b, key, DType::F32, x.shape),
                                   [&](const Expr& draw) { return ge(draw, ratio); });
    return Tensors{b.map(x.shape,
                         [&](const Position& p) {
                           const Expr value = ops::widen(x.at(p));
                           return cast(x.type,
                                       select(kept.at(p), value / (1 - cast(value.type(), ratio)), like(value, 0)));
                         }),
                   kept};
  };
  return b.branch(ops::read_condition(b, node.input(2)), drop_some, keep_all);
}

}  // namespace

void add_random_operators(Registry& registry) {
  registry.add("RandomUniform", 1, random_uniform<false>);
  registry.add("RandomUniformLike", 1, random_uniform<true>);
  registry.add("RandomNormal", 1, random_normal<false>);
  registry.add("RandomNormalLike", 1, random_normal<true>);
  registry.add("Bernoulli", 15, bernoulli);
  registry.add("Multinomial", 7, multinomial);
  registry.add("Dropout", 1, dropout);
}

}  // namespace isorun::compiler::import::onnx
