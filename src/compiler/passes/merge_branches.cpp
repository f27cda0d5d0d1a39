#include <algorithm>

#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

using Renaming = std::unordered_map<ValueId, ValueId>;

void rename(std::span<ValueId> ids, const Renaming& names) {
  for (ValueId& id : ids) {
    if (const auto found = names.find(id); found != names.end()) id = found->second;
  }
}

void rename_uses(Block& block, const Renaming& names) {
  const auto rename_load = [&](const Expr& e) {
    const auto found = names.find(static_cast<ValueId>(e.id()));
    return found == names.end() ? e : load(found->second, e.type(), e.position(), e.predicate());
  };
  for_each_block(block, [&](Block& inner) {
    rename(inner.results, names);
    for (Node& node : inner.nodes) {
      rename(operands_of(node), names);
      change_element_exprs(node, [&](const Expr& e) { return transform(e, ExprKind::Load, rename_load); });
    }
  });
}

/// An If, and for each side what its results are called inside.
struct Branch {
  size_t place = 0;
  Renaming inside[2];
};

void note_results(const Node& node, Branch& branch) {
  for (const size_t side : {0, 1}) {
    for (size_t i = 0; i < node.results.size(); ++i)
      branch.inside[side][node.results[i]] = blocks_of(node)[side].results[i];
  }
}

template <typename Item>
void append(std::vector<Item>& list, std::vector<Item>& more) {
  std::ranges::move(more, std::back_inserter(list));
}

/// `first` defines no symbols.
void absorb(Node& first, Branch& branch, Node& second) {
  for (const size_t side : {0, 1}) rename_uses(blocks_of(second)[side], branch.inside[side]);
  note_results(second, branch);
  for (const size_t side : {0, 1}) {
    append(blocks_of(first)[side].nodes, blocks_of(second)[side].nodes);
    append(blocks_of(first)[side].results, blocks_of(second)[side].results);
    append(blocks_of(first)[side].sizes, blocks_of(second)[side].sizes);
  }
  append(first.results, second.results);
  append(first.as<If>()->symbols, second.as<If>()->symbols);
  merge_origins(first.origins, second.origins);
}

/// Puts in place of an If the nodes of the side that it takes.
void take_side(const Function& function, Node& node, size_t side, std::vector<Node>& nodes) {
  Block& block = blocks_of(node)[side];
  append(nodes, block.nodes);
  if (const Exprs& symbols = node.as<If>()->symbols; !symbols.empty()) nodes.push_back({Bind{symbols, block.sizes}});
  for (size_t i = 0; i < node.results.size(); ++i) {
    nodes.push_back(make_map(function, node.results[i], node.origins,
                             [&](const Exprs& position) { return load_of(function, block.results[i], position); }));
  }
}

void merge_in(const Function& function, Block& block) {
  ExprSet checked;
  std::optional<Branch> last;
  expand_nodes(block, [&](Node& node, std::vector<Node>& nodes) {
    if (const auto* check = node.as<Check>()) checked.insert(check->condition);
    const Expr condition = condition_of(node);
    if (!node.is<If>()) return nodes.push_back(std::move(node));
    for (const size_t side : {0, 1}) {
      if (checked.contains(side == 0 ? condition : !condition)) return take_side(function, node, side, nodes);
    }
    if (last && last->place + 1 == nodes.size() && symbols_of(nodes.back()).empty() &&
        condition_of(nodes.back()) == condition) {
      return absorb(nodes.back(), *last, node);
    }
    note_results(node, last.emplace(Branch{nodes.size()}));
    nodes.push_back(std::move(node));
  });
}

}  // namespace

void merge_branches(Function& function) {
  for_each_block(function.body, [&](Block& block) { merge_in(function, block); });
}

}  // namespace isorun::compiler::passes
