#include <algorithm>

#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

/// Each takes accumulators in registers.
constexpr size_t kMostResults = 4;

/// Node::combine for a tuple that has `before` more items in front, and `count` in all.
Exprs renumbered(const Node& node, int64_t before, int64_t count) {
  const int64_t own = std::ssize(node.values);
  Exprs combine;
  for (const Expr& e : node.combine) {
    combine.push_back(transform(e, ExprKind::Variable, [&](const Expr& item) {
      return variable(item.id() / own * count + before + item.id() % own, item.type());
    }));
  }
  return combine;
}

void absorb(Node& first, const Node& second) {
  const int64_t before = std::ssize(first.values);
  const int64_t count = before + std::ssize(second.values);
  first.combine = renumbered(first, 0, count);
  std::ranges::copy(renumbered(second, before, count), std::back_inserter(first.combine));
  std::ranges::copy(second.values, std::back_inserter(first.values));
  std::ranges::copy(second.init, std::back_inserter(first.init));
  std::ranges::copy(second.results, std::back_inserter(first.results));
  merge_origins(first.origins, second.origins);
}

void merge_in(Block& block) {
  // Places in the new list of nodes.
  std::unordered_map<ValueId, size_t> definer;
  std::unordered_map<Expr, size_t, ExprHasher> reader;
  expand_nodes(block, [&](Node& node, std::vector<Node>& nodes) {
    // Nothing moves above a check, or the definition of a symbol.
    if (node.op == Op::Check || !node.symbols.empty()) reader = {};
    const Exprs loads = node.op == Op::Reduce ? collect(node.values, ExprKind::Load) : Exprs();
    const auto can_join = [&](size_t place) {
      const Node& first = nodes[place];
      const auto is_later = [&](ValueId id) { return definer.contains(id) && definer[id] >= place; };
      return first.axes == node.axes && first.inner == node.inner &&
             first.values.size() + node.values.size() <= kMostResults && std::ranges::none_of(uses_of(node), is_later);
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
