// The tree and linear models of ai.onnx.ml.
#include <algorithm>
#include <numbers>

#include "import/onnx/registry.h"
#include "import/onnx/tree_attributes.h"
#include "math/functions.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/reshape.h"

namespace isorun::import::onnx {
namespace {

using ops::like;

/// In the order that TreeEnsemble numbers them.
enum class Link : uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };

Link named_link(const NodeContext& node) {
  return node.choice<Link>("post_transform", {{"NONE", Link::None},
                                              {"SOFTMAX", Link::Softmax},
                                              {"LOGISTIC", Link::Logistic},
                                              {"SOFTMAX_ZERO", Link::SoftmaxZero},
                                              {"PROBIT", Link::Probit}});
}

/// The inverse of the normal distribution function, by Winitzki's approximation, which ONNX's reference uses too.
Expr probit(const Expr& chance) {
  constexpr double kShape = 0.147;
  const Expr x = chance * 2 - 1;
  const Expr log = math::log((1 - x) * (x + 1));
  const Expr middle = like(x, 2 / (std::numbers::pi * kShape)) + log / 2;
  return math::copysign(sqrt((sqrt(middle * middle - log / like(x, kShape)) - middle) * 2), x);
}

Tensor linked(Builder& b, const Tensor& scores, Link link) {
  switch (link) {
    case Link::None: return scores;
    case Link::Softmax: return ops::softmax(b, scores, {1});
    case Link::Logistic: return ops::unary(b, scores, [](const Expr& x) { return math::sigmoid(x); });
    case Link::Probit: return ops::unary(b, scores, [](const Expr& x) { return probit(x); });
    case Link::SoftmaxZero: break;
  }
  const auto without_zero = [](const Expr& x) {
    return select(eq(x, 0), like(x, std::numeric_limits<float>::lowest()), x);
  };
  return ops::softmax(b, ops::unary(b, scores, without_zero), {1});
}

/// The input as a matrix of F32 or F64.
Tensor feature_rows(const NodeContext& node) {
  const Tensor x =
      ops::convert(node.builder, node.input(0), node.input(0).type == DType::F64 ? DType::F64 : DType::F32);
  if (x.rank() == 1) return ops::unsqueeze(node.builder, x, {0});
  ops::require_rank(x, 2, "the input");
  return x;
}

Tensor list_of(Builder& b, DType type, const std::vector<double>& values) {
  Exprs elements;
  for (const double value : values) elements.push_back(constant(type, value));
  return b.from_elements(type, {values.size()}, elements);
}

/// `scores` plus `offsets`, one for each column, if there are any.
Tensor shifted(Builder& b, const Tensor& scores, const std::vector<double>& offsets) {
  return offsets.empty() ? scores : ops::add_bias(b, scores, list_of(b, scores.type, offsets));
}

/// A row of `table` for each class: an integer, or the bytes of a string.
struct Labels {
  Tensor table;
  int64_t count = 0;
  bool is_text = false;
};

/// From the attribute `integers_name`, or else from classlabels_strings.
Labels class_labels(const NodeContext& node, std::string_view integers_name) {
  const std::vector<std::string_view> names = node.texts("classlabels_strings");
  if (!names.empty())
    return {ops::text_constant(node.builder, {std::ssize(names)}, names).bytes, std::ssize(names), true};
  const Ints& numbers = node.integers(integers_name);
  return {node.builder.from_elements(DType::I64, {numbers.size()}, to_exprs(numbers)), std::ssize(numbers)};
}

/// The best label and the scores. One column for two labels scores the second, and `total` minus it the first.
Values classify(const NodeContext& node, Tensor scores, const Labels& labels, double total) {
  Builder& b = node.builder;
  if (labels.count == 2 && scores.shape[1].as_int() == 1) {
    scores = ops::concat(b, {ops::unary(b, scores, [&](const Expr& x) { return like(x, total) - x; }), scores}, 1);
  }
  ops::require_equal(b, scores.shape[1], labels.count, "the numbers of scores and labels");
  const Tensor best = ops::gather(b, labels.table, ops::arg_extreme(b, scores, 1, true, false), 0);
  return {labels.is_text ? Value(Text{best}) : Value(best),
          ops::convert(b, linked(b, scores, named_link(node)), DType::F32)};
}

Outputs tree_ensemble(NodeContext& node) {
  const auto numbered = [&]<typename Choice>(std::string_view name, Choice fallback, Choice last) {
    const int64_t number = node.integer(name, static_cast<int64_t>(fallback));
    if (number < 0 || number > static_cast<int64_t>(last)) user_error("{} {} does not exist", name, number);
    return static_cast<Choice>(number);
  };
  const Tensor scores = ops::evaluate_forest(node.builder, node.input(0), read_listed_trees(node),
                                             numbered("aggregate_function", ops::Tally::Sum, ops::Tally::Max));
  const Link link = numbered("post_transform", Link::None, Link::Probit);
  return ops::convert(node.builder, linked(node.builder, scores, link), node.input(0).type);
}

Outputs tree_ensemble_regressor(NodeContext& node) {
  using enum ops::Tally;
  Builder& b = node.builder;
  const auto tally =
      node.choice<ops::Tally>("aggregate_function", {{"SUM", Sum}, {"AVERAGE", Mean}, {"MIN", Min}, {"MAX", Max}});
  const ops::Forest forest = read_numbered_trees(node, "target", node.integer("n_targets"));
  const Tensor scores =
      shifted(b, ops::evaluate_forest(b, feature_rows(node), forest, tally), read_numbers(node, "base_values"));
  return ops::convert(b, linked(b, scores, named_link(node)), DType::F32);
}

Outputs tree_ensemble_classifier(NodeContext& node) {
  Builder& b = node.builder;
  const Labels labels = class_labels(node, "classlabels_int64s");
  const Ints& voted = node.integers("class_ids");
  const bool is_binary = labels.count == 2 && !voted.empty() && std::ranges::min(voted) == std::ranges::max(voted);
  const ops::Forest forest = read_numbered_trees(node, "class", labels.count);
  Tensor scores = shifted(b, ops::evaluate_forest(b, feature_rows(node), forest, ops::Tally::Sum),
                          read_numbers(node, "base_values"));
  if (is_binary) scores = ops::slice_axis(b, scores, 1, {voted[0], 1});
  // Forests vote with probabilities, and boosted trees with margins.
  const bool has_chances = named_link(node) == Link::None &&
                           std::ranges::all_of(read_numbers(node, "class_weights"), [](double w) { return w >= 0; });
  return classify(node, scores, labels, has_chances ? 1 : 0);
}

Tensor linear_scores(const NodeContext& node, int64_t targets) {
  Builder& b = node.builder;
  const Tensor x = feature_rows(node);
  const Tensor list = list_of(b, x.type, read_numbers(node, "coefficients"));
  const Tensor weights = ops::reshape(b, list, ops::resolve_shape(b, list.shape, {targets, -1}, false));
  return shifted(b, ops::matmul(b, x, ops::transpose(b, weights, {1, 0})), read_numbers(node, "intercepts"));
}

Outputs linear_regressor(NodeContext& node) {
  const Tensor scores = linear_scores(node, node.integer("targets", 1));
  return ops::convert(node.builder, linked(node.builder, scores, named_link(node)), DType::F32);
}

Outputs linear_classifier(NodeContext& node) {
  const Labels labels = class_labels(node, "classlabels_ints");
  const int64_t columns = node.has("intercepts") ? std::ssize(node.reals("intercepts")) : labels.count;
  return classify(node, linear_scores(node, columns), labels, 0);
}

}  // namespace

void add_prediction_operators(Registry& registry) {
  registry.add("ai.onnx.ml", "TreeEnsemble", 5, tree_ensemble);
  registry.add("ai.onnx.ml", "TreeEnsembleRegressor", 1, tree_ensemble_regressor);
  registry.add("ai.onnx.ml", "TreeEnsembleClassifier", 1, tree_ensemble_classifier);
  registry.add("ai.onnx.ml", "LinearRegressor", 1, linear_regressor);
  registry.add("ai.onnx.ml", "LinearClassifier", 1, linear_classifier);
}

}  // namespace isorun::import::onnx
