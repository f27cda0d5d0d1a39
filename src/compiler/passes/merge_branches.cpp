#include <algorithm>

#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

using Renaming = std::unordered_map<ValueId, ValueId>;

void rename(std::vector<ValueId>& ids, const Renaming& names) {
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
      rename(node.operands, names);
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
      branch.inside[side][node.results[i]] = node.blocks[side].results[i];
  }
}

template <typename Item>
void append(std::vector<Item>& list, std::vector<Item>& more) {
  std::ranges::move(more, std::back_inserter(list));
}

/// `first` defines no symbols.
void absorb(Node& first, Branch& branch, Node& second) {
  for (const size_t side : {0, 1}) rename_uses(second.blocks[side], branch.inside[side]);
  note_results(second, branch);
  for (const size_t side : {0, 1}) {
    append(first.blocks[side].nodes, second.blocks[side].nodes);
    append(first.blocks[side].results, second.blocks[side].results);
    append(first.blocks[side].sizes, second.blocks[side].sizes);
  }
  append(first.results, second.results);
  append(first.symbols, second.symbols);
  merge_origins(first.origins, second.origins);
}

/// Puts in place of an If the nodes of the side that it takes.
void take_side(const Function& function, Node& node, size_t side, std::vector<Node>& nodes) {
  Block& block = node.blocks[side];
  append(nodes, block.nodes);
  if (!node.symbols.empty()) nodes.push_back({.op = Op::Bind, .values = block.sizes, .symbols = node.symbols});
  for (size_t i = 0; i < node.results.size(); ++i) {
    nodes.push_back(make_map(function, node.results[i], node,
                             [&](const Exprs& position) { return load_of(function, block.results[i], position); }));
  }
}

void merge_in(const Function& function, Block& block) {
  ExprSet checked;
  std::optional<Branch> last;
  expand_nodes(block, [&](Node& node, std::vector<Node>& nodes) {
    if (node.op == Op::Check) checked.insert(node.condition);
    if (node.op != Op::If) return nodes.push_back(std::move(node));
    for (const size_t side : {0, 1}) {
      if (checked.contains(side == 0 ? node.condition : !node.condition)) return take_side(function, node, side, nodes);
    }
    if (last && last->place + 1 == nodes.size() && nodes.back().symbols.empty() &&
        nodes.back().condition == node.condition) {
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
