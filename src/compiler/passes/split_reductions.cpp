#include <ranges>
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/fixed_order.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

constexpr int64_t kFewResults = 128;

bool is_long(const Node& node, int64_t least_steps) {
  return node.is<Reduce>() && estimate(product(extents_of(inner_axes_of(node)))) >= least_steps &&
         estimate(product(extents_of(axes_of(node)))) < kFewResults;
}

void split(Function& function, Node& node, std::vector<Node>& nodes) {
  Reduce& whole = *node.as<Reduce>();
  const Exprs inner = extents_of(whole.inner);
  const Expr steps = product(inner);
  Shape shape = extents_of(whole.axes);
  shape.push_back(ceil_div(steps, kBlockLength));

  Node partial = node;
  Reduce& parts = *partial.as<Reduce>();
  parts.axes = make_axes(shape);
  parts.inner = {axis(std::ssize(shape), kBlockLength)};
  const Expr step = parts.axes.back() * kBlockLength + parts.inner[0];
  const Expr inside = lt(step, steps);
  for (size_t i = 0; i < node.results.size(); ++i) {
    const Expr value = substitute(whole.values[i], whole.inner, delinearize(step, inner));
    parts.values[i] = select(inside, predicated(value, inside), whole.init[i]);
    partial.results[i] = add_value(function, value.type(), shape);
    whole.values[i] = load_of(function, partial.results[i], parts.axes);
  }
  whole.inner = {parts.axes.back()};
  nodes.push_back(std::move(partial));
}

/// Appends a Scan and Maps of its last elements that stand for `node`, a Reduce along one axis.
void fold_by_scan(Function& function, const Node& node, std::vector<Node>& nodes) {
  const Reduce& fold = *node.as<Reduce>();
  const Expr length = extents_of(fold.inner)[0];
  Shape shape = extents_of(fold.axes);
  shape.push_back(length);
  std::vector<ValueId> scanned;
  for (const Expr& value : fold.values) scanned.push_back(add_value(function, value.type(), shape));
  nodes.push_back({Scan{fold.axes, fold.inner[0], fold.values, fold.init, fold.combine}, scanned, node.origins});
  for (size_t i = 0; i < scanned.size(); ++i) {
    nodes.push_back(make_map(function, node.results[i], node.origins, [&](Exprs at) {
      at.push_back(length - 1);
      return select(gt(length, 0), load_of(function, scanned[i], at, gt(length, 0)), fold.init[i]);
    }));
  }
}

/// The values that are only a few nodes from a contraction which sums them, with the length of that sum.
std::unordered_map<ValueId, Expr> find_weights_of_sums(const Block& block) {
  constexpr int kMostNodes = 5;
  std::unordered_map<ValueId, Expr> lengths;
  std::unordered_map<ValueId, int> distances;
  for (const Node& node : std::views::reverse(block.nodes)) {
    const bool is_near =
        node.is<Map, Reduce>() && distances.contains(node.results[0]) && distances[node.results[0]] < kMostNodes;
    if (!is_near && !node.is<Contract>()) continue;
    const Expr length = is_near ? lengths[node.results[0]] : product(extents_of(inner_axes_of(node)));
    const int distance = is_near ? distances[node.results[0]] + 1 : 0;
    for (const ValueId id : uses_of(node)) {
      if (distances.emplace(id, distance).second) lengths[id] = length;
    }
  }
  return lengths;
}

}  // namespace

void split_long_reductions(Function& function, int64_t least_steps) {
  for_each_block(function.body, [&](Block& block) {
    const auto summed = find_weights_of_sums(block);
    const auto is_softmax_of_attention = [&](const Node& node) {
      const auto found = summed.find(node.results[0]);
      return found != summed.end() && found->second == product(extents_of(inner_axes_of(node)));
    };
    expand_nodes(block, [&](Node& node, std::vector<Node>& nodes) {
      if (is_long(node, least_steps) && !is_softmax_of_attention(node)) split(function, node, nodes);
      nodes.push_back(std::move(node));
    });
  });
}

void split_long_reductions_in_order(Function& function, int64_t least_steps) {
  for_each_block(function.body, [&](Block& block) {
    expand_nodes(block, [&](Node& node, std::vector<Node>& nodes) {
      if (is_long(node, least_steps)) {
        split(function, node, nodes);
        if (is_order_sensitive(node.as<Reduce>()->combine)) return fold_by_scan(function, node, nodes);
      }
      nodes.push_back(std::move(node));
    });
  });
}

}  // namespace isorun::compiler::passes
