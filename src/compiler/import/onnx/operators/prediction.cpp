// The trees, linear models and support vector machines of ai.onnx.ml.
#include <algorithm>
#include <numbers>

#include "compiler/import/onnx/registry.h"
#include "compiler/import/onnx/tree_attributes.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/matmul.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/normalization.h"
#include "compiler/ops/reshape.h"
#include "compiler/ops/support_vectors.h"

namespace isorun::compiler::import::onnx {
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

/// One column for two labels scores the second, and `total` minus it the first.
Tensor with_both_columns(Builder& b, const Tensor& scores, const Labels& labels, double total) {
  if (labels.count != 2 || scores.shape[1].as_int() != 1) return scores;
  return ops::concat(b, {ops::unary(b, scores, [&](const Expr& x) { return like(x, total) - x; }), scores}, 1);
}

/// The label with the greatest of `merits`, and the scores.
Values decide(const NodeContext& node, const Tensor& merits, const Tensor& scores, const Labels& labels) {
  Builder& b = node.builder;
  ops::require_equal(b, merits.shape[1], labels.count, "the numbers of scores and labels");
  const Tensor best =
      ops::gather(b, labels.table, ops::arg_extreme(b, merits, 1, true, false), 0, ops::Bounds::Unchecked);
  return {labels.is_text ? Value(Text{best}) : Value(best),
          ops::convert(b, linked(b, scores, named_link(node)), DType::F32)};
}

/// The best label and the scores. `total` is as for with_both_columns.
Values classify(const NodeContext& node, const Tensor& scores, const Labels& labels, double total) {
  const Tensor columns = with_both_columns(node.builder, scores, labels, total);
  return decide(node, columns, columns, labels);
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

/// A list of numbers, cut into `rows`.
Tensor matrix_of(const NodeContext& node, const std::string& name, DType type, int64_t rows) {
  Builder& b = node.builder;
  const Tensor list = list_of(b, type, read_numbers(node, name));
  return ops::reshape(b, list, ops::resolve_shape(b, list.shape, {rows, -1}, false));
}

/// `x` times the transpose of the coefficients, plus the attribute `offsets`.
Tensor linear_scores(const NodeContext& node, const Tensor& x, int64_t targets, const std::string& offsets) {
  Builder& b = node.builder;
  const Tensor weights = matrix_of(node, "coefficients", x.type, targets);
  return shifted(b, ops::matmul(b, x, ops::transpose(b, weights, {1, 0})), read_numbers(node, offsets));
}

Outputs linear_regressor(NodeContext& node) {
  const Tensor scores = linear_scores(node, feature_rows(node), node.integer("targets", 1), "intercepts");
  return ops::convert(node.builder, linked(node.builder, scores, named_link(node)), DType::F32);
}

Outputs linear_classifier(NodeContext& node) {
  const Labels labels = class_labels(node, "classlabels_ints");
  const int64_t columns = node.has("intercepts") ? std::ssize(node.reals("intercepts")) : labels.count;
  return classify(node, linear_scores(node, feature_rows(node), columns, "intercepts"), labels, 0);
}

/// [samples, vectors]
Tensor similarities(const NodeContext& node, int64_t vectors) {
  using enum ops::SvmKernel::Kind;
  const auto kind = node.choice<ops::SvmKernel::Kind>(
      "kernel_type", {{"LINEAR", Linear}, {"POLY", Polynomial}, {"RBF", Radial}, {"SIGMOID", Sigmoid}});
  std::vector<float> parameters = node.reals("kernel_params");
  parameters.resize(3);
  const Tensor x = feature_rows(node);
  return ops::svm_similarities(node.builder, x, matrix_of(node, "support_vectors", x.type, vectors),
                               {kind, parameters[0], parameters[1], parameters[2]});
}

Outputs svm_regressor(NodeContext& node) {
  Builder& b = node.builder;
  const int64_t vectors = node.integer("n_supports", 0);
  Tensor scores = linear_scores(node, vectors > 0 ? similarities(node, vectors) : feature_rows(node), 1, "rho");
  if (node.flag("one_class")) {
    scores = ops::unary(b, scores, [](const Expr& x) { return select(gt(x, 0), like(x, 1), like(x, -1)); });
  }
  return ops::convert(b, linked(b, scores, named_link(node)), DType::F32);
}

/// The class of each support vector.
Exprs vector_owners(const NodeContext& node) {
  const Ints counts = node.integers("vectors_per_class", {});
  const int64_t most = std::ssize(node.reals("coefficients"));
  Exprs owners;
  for (size_t owner = 0; owner < counts.size(); ++owner) {
    if (counts[owner] < 0 || counts[owner] > most - std::ssize(owners)) {
      user_error("vectors_per_class, [{}], does not fit {} coefficients", join(counts, ","), most);
    }
    owners.insert(owners.end(), counts[owner], owner);
  }
  return owners;
}

/// Platt's scaling of each margin.
Tensor pair_chances(const NodeContext& node, const Tensor& margins) {
  Builder& b = node.builder;
  const Tensors operands{margins, matrix_of(node, "prob_a", margins.type, 1),
                         matrix_of(node, "prob_b", margins.type, 1)};
  return ops::elementwise(b, operands, [](const Exprs& e) {
    constexpr double kLeast = 1e-7;
    return clamp(math::sigmoid(-(e[0] * e[1] + e[2])), like(e[0], kLeast), like(e[0], 1 - kLeast));
  });
}

Outputs svm_classifier(NodeContext& node) {
  Builder& b = node.builder;
  const Labels labels = class_labels(node, "classlabels_ints");
  const Exprs owners = vector_owners(node);
  if (owners.empty()) return classify(node, linear_scores(node, feature_rows(node), labels.count, "rho"), labels, 0);

  ops::require_equal(b, node.integers("vectors_per_class").size(), labels.count, "the numbers of classes and labels");
  if (labels.count < 2) user_error("it needs at least 2 classes");
  const Tensor near = similarities(node, std::ssize(owners));
  const Tensor coefficients = matrix_of(node, "coefficients", near.type, labels.count - 1);
  const Tensor sums =
      ops::svm_margins(b, near, b.from_elements(DType::I32, {owners.size()}, owners), coefficients, labels.count);
  const Tensor margins = shifted(b, sums, read_numbers(node, "rho"));
  const Tensor scores = node.reals("prob_a").empty() ? with_both_columns(b, margins, labels, 0)
                                                     : ops::couple_pairs(b, pair_chances(node, margins), labels.count);
  return decide(node, ops::svm_votes(b, margins, labels.count), scores, labels);
}

}  // namespace

void add_prediction_operators(Registry& registry) {
  registry.add("ai.onnx.ml", "TreeEnsemble", 5, tree_ensemble);
  registry.add("ai.onnx.ml", "TreeEnsembleRegressor", 1, tree_ensemble_regressor);
  registry.add("ai.onnx.ml", "TreeEnsembleClassifier", 1, tree_ensemble_classifier);
  registry.add("ai.onnx.ml", "LinearRegressor", 1, linear_regressor);
  registry.add("ai.onnx.ml", "LinearClassifier", 1, linear_classifier);
  registry.add("ai.onnx.ml", "SVMRegressor", 1, svm_regressor);
  registry.add("ai.onnx.ml", "SVMClassifier", 1, svm_classifier);
}

}  // namespace isorun::compiler::import::onnx
