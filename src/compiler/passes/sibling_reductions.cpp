#include <algorithm>

#include "compiler/ir/expr/combiner.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

/// Each takes accumulators in registers.
constexpr size_t kMostResults = 4;

void append(auto& list, const auto& more) { list.insert(list.end(), more.begin(), more.end()); }

void absorb(Node& node, const Node& sibling) {
  Reduce& first = *node.as<Reduce>();
  const Reduce& second = *sibling.as<Reduce>();
  const auto split = std::ssize(first.values);
  append(first.values, second.values);
  append(first.init, second.init);
  const auto [a, b] = combiner_parameters(first.values);
  first.combine = apply_combiner(first.combine, {a.begin(), a.begin() + split}, {b.begin(), b.begin() + split});
  append(first.combine, apply_combiner(second.combine, {a.begin() + split, a.end()}, {b.begin() + split, b.end()}));
  append(node.results, sibling.results);
  merge_origins(node.origins, sibling.origins);
}

void merge_in(Block& block) {
  // Places in the new list of nodes.
  std::unordered_map<ValueId, size_t> definer;
  std::unordered_map<Expr, size_t, ExprHasher> reader;
  expand_nodes(block, [&](Node& node, std::vector<Node>& nodes) {
    // Nothing moves above a check, or the definition of a symbol.
    if (node.is<Check>() || !symbols_of(node).empty()) reader = {};
    const auto* reduce = node.as<Reduce>();
    const Exprs loads = reduce != nullptr ? collect(reduce->values, ExprKind::Load) : Exprs();
    const auto can_join = [&](size_t place) {
      const Reduce& first = *nodes[place].as<Reduce>();
      const auto is_later = [&](ValueId id) { return definer.contains(id) && definer[id] >= place; };
      return first.axes == reduce->axes && first.inner == reduce->inner &&
             first.values.size() + reduce->values.size() <= kMostResults &&
             std::ranges::none_of(uses_of(node), is_later);
    };
    size_t home = nodes.size();
    for (const Expr& load : loads) {
      if (reader.contains(load) && can_join(reader[load])) home = reader[load];
    }
    for (const ValueId id : node.results) definer[id] = home;
    for (const Expr& load : loads) reader[load] = home;
    if (home == nodes.size()) {
      nodes.push_back(std::move(node));
    } else {
      absorb(nodes[home], node);
    }
  });
}

}  // namespace

void merge_sibling_reductions(Function& function) {
  for_each_block(function.body, [](Block& block) { merge_in(block); });
}

}  // namespace isorun::compiler::passes
