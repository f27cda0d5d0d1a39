#include <algorithm>
#include <ranges>
#include <unordered_set>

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

/// Makes `node` fold the results of another Reduce, which folds `count` parts over `extents` each. `value_at` gives a
/// value of `node` at a part and a place in it.
void split(Function& function, Node& node, std::vector<Node>& nodes, const Expr& count, const Exprs& extents,
           FunctionRef<Expr(size_t number, const Expr& part, const Exprs& place)> value_at) {
  Reduce& whole = *node.as<Reduce>();
  Shape shape = extents_of(whole.axes);
  shape.push_back(count);

  Node partial = node;
  Reduce& parts = *partial.as<Reduce>();
  parts.axes = make_axes(shape);
  parts.inner = make_axes(extents, std::ssize(shape));
  for (size_t i = 0; i < node.results.size(); ++i) {
    parts.values[i] = value_at(i, parts.axes.back(), parts.inner);
    partial.results[i] = add_value(function, parts.values[i].type(), shape);
    whole.values[i] = load_of(function, partial.results[i], parts.axes);
  }
  whole.inner = {parts.axes.back()};
  nodes.push_back(std::move(partial));
}

void split_into_blocks(Function& function, Node& node, std::vector<Node>& nodes) {
  const Reduce whole = *node.as<Reduce>();
  const Exprs inner = extents_of(whole.inner);
  const Expr steps = product(inner);
  split(function, node, nodes, ceil_div(steps, kBlockLength), {kBlockLength},
        [&](size_t i, const Expr& part, const Exprs& place) {
          const Expr step = part * kBlockLength + place[0];
          const Expr inside = lt(step, steps);
          return select(inside, predicated(substitute(whole.values[i], whole.inner, delinearize(step, inner)), inside),
                        whole.init[i]);
        });
}

void split_into_lines(Function& function, Node& node, std::vector<Node>& nodes) {
  const Reduce whole = *node.as<Reduce>();
  const Exprs inner = extents_of(whole.inner);
  split(function, node, nodes, inner[0], {inner.begin() + 1, inner.end()},
        [&](size_t i, const Expr& part, Exprs place) {
          place.insert(place.begin(), part);
          return substitute(whole.values[i], whole.inner, place);
        });
}

/// Whether `fold` takes a few numbers, such as one for each channel, from all of a large image.
bool folds_image(const Reduce& fold) {
  constexpr int64_t kLeastLines = 8;
  constexpr int64_t kLeastElements = 1 << 15;
  constexpr int64_t kMostResults = 2048;
  const int64_t results = estimate(product(extents_of(fold.axes)));
  return fold.inner.size() > 1 && estimate(extents_of(fold.inner)[0]) >= kLeastLines && results <= kMostResults &&
         estimate(product(extents_of(fold.inner))) >= kLeastElements / std::max<int64_t>(results, 1);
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
      if (is_long(node, least_steps) && !is_softmax_of_attention(node)) split_into_blocks(function, node, nodes);
      nodes.push_back(std::move(node));
    });
  });
}

void split_image_reductions(Function& function) {
  for_each_block(function.body, [&](Block& block) {
    // Contractions write their channels last, and maps keep the order that they read.
    std::unordered_set<ValueId> images;
    expand_nodes(block, [&](Node& node, std::vector<Node>& nodes) {
      const bool reads_image = std::ranges::any_of(uses_of(node), [&](ValueId id) { return images.contains(id); });
      if (node.is<Contract>() || (node.is<Map>() && reads_image)) images.insert(node.results[0]);
      if (node.is<Reduce>() && reads_image && folds_image(*node.as<Reduce>())) split_into_lines(function, node, nodes);
      nodes.push_back(std::move(node));
    });
  });
}

void split_long_reductions_in_order(Function& function, int64_t least_steps) {
  for_each_block(function.body, [&](Block& block) {
    expand_nodes(block, [&](Node& node, std::vector<Node>& nodes) {
      if (is_long(node, least_steps)) {
        split_into_blocks(function, node, nodes);
        if (is_order_sensitive(node.as<Reduce>()->combine)) return fold_by_scan(function, node, nodes);
      }
      nodes.push_back(std::move(node));
    });
  });
}

}  // namespace isorun::compiler::passes
