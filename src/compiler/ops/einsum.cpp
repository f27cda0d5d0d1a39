#include <algorithm>
#include <cctype>
#include <map>

#include "compiler/ops/elementwise.h"
#include "compiler/ops/matmul.h"

namespace isorun::compiler::ops {
namespace {

/// A letter's code, or for the dimensions of an ellipsis -1, -2, ... from the right.
using Labels = std::vector<int>;

struct Subscripted {
  Tensor tensor;
  Labels labels;
};

bool has(const Labels& labels, int label) { return std::ranges::find(labels, label) != labels.end(); }

constexpr std::string_view kEllipsis = "...";

Labels parse_labels(std::string_view text, int ellipsis_rank) {
  const size_t ellipsis = text.find(kEllipsis);
  Labels labels;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i == ellipsis) {
      for (int label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
      i += kEllipsis.size() - 1;
    } else if (std::isalpha(static_cast<unsigned char>(text[i]))) {
      labels.push_back(text[i]);
    } else {
      user_error("the equation's term \"{}\" has an unexpected '{}'", text, text[i]);
    }
  }
  return labels;
}

std::vector<Subscripted> parse_terms(std::string_view text, const Tensors& operands) {
  if (std::ranges::count(text, ',') + 1 != std::ssize(operands)) {
    user_error("the equation \"{}\" does not have {} operands", text, operands.size());
  }
  std::vector<Subscripted> terms;
  for (const Tensor& operand : operands) {
    const std::string_view term = text.substr(0, text.find(','));
    text.remove_prefix(std::min(term.size() + 1, text.size()));
    terms.push_back({operand, parse_labels(term, operand.rank() - static_cast<int>(parse_labels(term, 0).size()))});
    if (std::ssize(terms.back().labels) != operand.rank()) {
      user_error("the equation's term \"{}\" does not fit shape {}", term, to_string(operand.shape));
    }
  }
  return terms;
}

/// Without `text`, the ellipsis and then the letters used once, in order.
Labels result_labels(std::optional<std::string_view> text, const std::vector<Subscripted>& terms) {
  std::map<int, int> uses;
  for (const Subscripted& term : terms) {
    for (const int label : term.labels) ++uses[label];
  }
  Labels labels;
  if (!text) {
    for (const auto& [label, count] : uses) {
      if (label < 0 || count == 1) labels.push_back(label);
    }
    return labels;
  }
  labels = parse_labels(*text, uses.empty() ? 0 : std::max(-uses.begin()->first, 0));
  for (const int label : labels) {
    if (uses.erase(label) == 0)
      user_error("the result's label '{}' is repeated or in no operand", static_cast<char>(label));
  }
  return labels;
}

/// Sums the product of one or two terms over all labels but `kept`.
Subscripted sum_product(Builder& b, std::span<const Subscripted> terms, const Labels& kept, DType type) {
  std::map<int, Expr> sizes;
  Labels order = kept;
  for (const Subscripted& term : terms) {
    for (size_t d = 0; d < term.labels.size(); ++d) {
      Expr& size = sizes.try_emplace(term.labels[d], 1).first->second;
      size = broadcast_shapes(b, {size}, {term.tensor.shape[d]})[0];
      if (!has(order, term.labels[d])) order.push_back(term.labels[d]);
    }
  }
  Shape extents;
  for (const int label : order) extents.push_back(sizes.at(label));
  const Shape shape = sublist(extents, 0, static_cast<int>(kept.size()));
  const Shape inner = sublist(extents, static_cast<int>(kept.size()));

  const auto element = [&](const Subscripted& term, const Position& all) {
    Position position;
    Shape full;
    for (const int label : term.labels) {
      position.push_back(all[std::ranges::find(order, label) - order.begin()]);
      full.push_back(sizes.at(label));
    }
    return broadcast_at(b, term.tensor, full, position);
  };
  if (inner.empty()) {
    return {b.map(shape,
                  [&](const Position& p) {
                    return terms.size() == 1 ? element(terms[0], p)
                                             : cast(type, element(terms[0], p)) * cast(type, element(terms[1], p));
                  }),
            kept};
  }
  if (terms.size() == 1) {
    const auto term = [&](const Position& p, const Position& k) { return cast(type, element(terms[0], joined(p, k))); };
    return {b.reduce(ScalarOp::Add, shape, inner, term), kept};
  }
  const auto factors = [&](const Position& p, const Position& k) {
    return Exprs{element(terms[0], joined(p, k)), element(terms[1], joined(p, k))};
  };
  return {b.contract(type, shape, inner, factors), kept};
}

/// The labels of the first two terms that the result or a later term needs.
Labels still_needed(const std::vector<Subscripted>& terms, const Labels& result) {
  Labels needed;
  for (const Subscripted& term : std::span(terms).first(2)) {
    for (const int label : term.labels) {
      const auto uses = [&](const Subscripted& later) { return has(later.labels, label); };
      const bool is_used = has(result, label) || std::ranges::any_of(std::span(terms).subspan(2), uses);
      if (is_used && !has(needed, label)) needed.push_back(label);
    }
  }
  return needed;
}

}  // namespace

Tensor einsum(Builder& b, std::string_view equation, const Tensors& operands) {
  require_same_type(operands);
  std::string compact(equation);
  std::erase(compact, ' ');
  const std::string_view text = compact;
  const size_t arrow = text.find("->");
  std::vector<Subscripted> terms = parse_terms(text.substr(0, arrow), operands);
  const Labels result = result_labels(arrow == text.npos ? std::nullopt : std::optional(text.substr(arrow + 2)), terms);

  const DType type = sum_type(operands[0].type);
  while (terms.size() > 2) {
    terms[1] = sum_product(b, std::span(terms).first(2), still_needed(terms, result), type);
    terms.erase(terms.begin());
  }
  return convert(b, sum_product(b, terms, result, type).tensor, operands[0].type);
}

}  // namespace isorun::compiler::ops
