#include <algorithm>

#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

bool has_effect(const Node& node) {
  if (node.is<Check, CheckFlag, WriteVariable>()) return true;
  return std::ranges::any_of(blocks_of(node),
                             [](const Block& block) { return std::ranges::any_of(block.nodes, has_effect); });
}

template <typename Item>
void keep(std::vector<Item>& list, const std::vector<bool>& is_kept) {
  std::vector<Item> kept;
  for (size_t i = 0; i < list.size(); ++i) {
    if (is_kept[i]) kept.push_back(std::move(list[i]));
  }
  list = std::move(kept);
}

class Pruner {
 public:
  explicit Pruner(Function& function) : function_(function), needed_(function.values.size()) {}

  void prune(Block& block) {
    for (const ValueId id : block.results) need(id);
    need_symbols(block.sizes);
    std::vector<Node> kept;
    for (size_t i = block.nodes.size(); i-- > 0;) {
      Node& node = block.nodes[i];
      if (!is_needed(node)) continue;
      if (node.is<If>()) drop_unneeded_results(node);
      for (Block& inner : blocks_of(node)) prune(inner);
      for (const ValueId id : operands_of(node)) need(id);
      for (const ValueId id : node.results) need_symbols(function_.values[id].shape);
      Exprs exprs = element_exprs(node);
      for (const Expr& load : collect(exprs, ExprKind::Load)) need(static_cast<ValueId>(load.id()));
      if (const Expr condition = condition_of(node); condition.defined()) exprs.push_back(condition);
      for (const Exprs& axes : {axes_of(node), inner_axes_of(node)}) {
        for (const Expr& axis : axes) exprs.push_back(axis.is_constant() ? axis : axis.extent());
      }
      need_symbols(exprs);
      kept.push_back(std::move(node));
    }
    std::ranges::reverse(kept);
    block.nodes = checks_first(std::move(kept));
  }

 private:
  /// A tensor may have no node to ask for its sizes: an empty constant can have open ones.
  void need(ValueId id) {
    if (!needed_[id]) need_symbols(function_.values[id].shape);
    needed_[id] = true;
  }

  void need_symbols(const Exprs& exprs) {
    visit_new_symbols(exprs, symbols_, [](const Expr&) {});
  }

  bool is_needed(const Node& node) const {
    return std::ranges::any_of(node.results, [&](ValueId id) { return needed_[id]; }) ||
           std::ranges::any_of(symbols_of(node), [&](const Expr& symbol) { return symbols_.contains(symbol); }) ||
           has_effect(node);
  }

  void drop_unneeded_results(Node& node) const {
    If& branch = *node.as<If>();
    std::vector<bool> results;
    std::vector<bool> symbols;
    for (const ValueId id : node.results) results.push_back(needed_[id]);
    for (const Expr& symbol : branch.symbols) symbols.push_back(symbols_.contains(symbol));
    keep(node.results, results);
    keep(branch.symbols, symbols);
    for (Block& side : branch.sides) {
      keep(side.results, results);
      keep(side.sizes, symbols);
    }
  }

  /// A run then fails before it allocates or computes anything with sizes that make no sense.
  static std::vector<Node> checks_first(std::vector<Node> nodes) {
    std::vector<Node> ordered;
    std::vector<Node> waiting;
    const auto flush = [&] {
      std::ranges::move(waiting, std::back_inserter(ordered));
      waiting.clear();
    };
    for (Node& node : nodes) {
      const bool ends_run = !symbols_of(node).empty();
      (node.is<Check>() ? ordered : waiting).push_back(std::move(node));
      if (ends_run) flush();
    }
    flush();
    return ordered;
  }

  Function& function_;
  std::vector<bool> needed_;
  ExprSet symbols_;
};

}  // namespace

void prune(Function& function) { Pruner(function).prune(function.body); }

}  // namespace isorun::compiler::passes
