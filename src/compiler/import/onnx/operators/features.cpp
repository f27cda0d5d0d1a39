// The operators of ai.onnx.ml that prepare numeric features.
#include "compiler/import/onnx/registry.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reduction.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::onnx {
namespace {

using ops::like;

/// An attribute with one value, or one for each feature, in the shape and type of `x`.
Tensor per_feature(const NodeContext& node, std::string_view name, const Tensor& x) {
  Exprs values;
  if (const Attribute* given = node.find(name)) {
    values = to_exprs(given->ints);
    for (const float value : given->floats) values.push_back(constant(DType::F32, value));
  }
  if (values.empty()) user_error("attribute \"{}\" is missing, or holds no numbers", name);
  return ops::broadcast_to(node.builder, node.builder.from_elements(x.type, {values.size()}, values), x.shape);
}

Outputs array_feature_extractor(NodeContext& node) {
  Builder& b = node.builder;
  ops::require_min_rank(node.input(0), 1, "the input");
  const Tensor x = node.input(0).rank() == 1 ? ops::unsqueeze(b, node.input(0), {0}) : node.input(0);
  return ops::gather(b, x, ops::reshape(b, node.input(1), {node.input(1).elements()}), x.rank() - 1,
                     ops::Bounds::FromStart);
}

Outputs binarizer(NodeContext& node) {
  ops::require_number(node.input(0), "the input");
  return ops::unary(node.builder, node.input(0), [&](const Expr& x) {
    const Expr real = cast(is_float(x.type()) ? compute_type(x.type()) : DType::F64, x);
    return cast(x.type(), gt(real, like(real, node.real("threshold", 0))));
  });
}

Outputs scaler(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor x = ops::convert(b, node.input(0), node.input(0).type == DType::F64 ? DType::F64 : DType::F32);
  return ops::elementwise(b, {x, per_feature(node, "offset", x), per_feature(node, "scale", x)},
                          [](const Exprs& e) { return cast(DType::F32, (e[0] - e[1]) * e[2]); });
}

Outputs imputer(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  ops::require_number(x, "the input");
  const Tensor fillers = per_feature(node, is_float(x.type) ? "imputed_value_floats" : "imputed_value_int64s", x);
  return ops::binary(b, x, fillers, [&](const Expr& given, const Expr& filler) {
    if (!is_float(x.type)) return select(eq(given, node.integer("replaced_value_int64", 0)), filler, given);
    const Expr value = ops::widen(given);
    const Expr missing = like(value, node.real("replaced_value_float", 0));
    return select(eq(value, missing) | (math::is_nan(value) & math::is_nan(missing)), filler, given);
  });
}

Outputs normalizer(NodeContext& node) {
  using enum ops::Reducer;
  Builder& b = node.builder;
  const Tensor x = ops::convert(b, node.input(0), DType::F32);
  const auto norm = node.choice<ops::Reducer>("norm", {{"MAX", Max}, {"L1", L1}, {"L2", L2}});
  return ops::binary(b, x, ops::reduce(b, norm, x, {-1}, true),
                     [](const Expr& value, const Expr& size) { return select(eq(size, 0), value, value / size); });
}

Outputs feature_vectorizer(NodeContext& node) {
  Builder& b = node.builder;
  Tensors parts = node.inputs();
  const Shape widths = ops::checked_shape(b, to_exprs(node.per_axis("inputdimensions", parts.size(), 1)));
  for (size_t i = 0; i < parts.size(); ++i) {
    const Tensor rows = ops::flatten(b, ops::convert(b, parts[i], DType::F32), parts[i].rank() > 1 ? 1 : 0);
    parts[i] = ops::pad(b, rows, {0, 0}, {0, widths[i] - rows.shape[1]});
  }
  return ops::concat(b, parts, 1);
}

}  // namespace

void add_features_operators(Registry& registry) {
  registry.add("ai.onnx.ml", "ArrayFeatureExtractor", 1, array_feature_extractor);
  registry.add("ai.onnx.ml", "Binarizer", 1, binarizer);
  registry.add("ai.onnx.ml", "Scaler", 1, scaler);
  registry.add("ai.onnx.ml", "Imputer", 1, imputer);
  registry.add("ai.onnx.ml", "Normalizer", 1, normalizer);
  registry.add("ai.onnx.ml", "FeatureVectorizer", 1, feature_vectorizer);
}

}  // namespace isorun::compiler::import::onnx
