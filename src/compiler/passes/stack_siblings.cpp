#include <algorithm>
#include <map>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

/// Places in a block of nodes that are alike but for their constants, and for the sibling that each reads.
using Siblings = std::vector<size_t>;

constexpr size_t kMostSiblings = 4;

class Stacker {
 public:
  Stacker(Function& function, Block& block, const std::vector<bool>& escapes)
      : function_(function), block_(block), escapes_(escapes) {
    for (size_t i = 0; i < block.nodes.size(); ++i) {
      for (const ValueId id : uses_of(block.nodes[i])) readers_[id].push_back(i);
    }
  }

  void run() {
    std::map<Hash, Siblings> families;
    for (size_t i = 0; i < block_.nodes.size(); ++i) {
      if (column_of(block_.nodes[i]) >= 0) families[likeness(block_.nodes[i], -1)].push_back(i);
    }
    for (const auto& [key, siblings] : families) {
      if (siblings.size() > 1 && siblings.size() <= kMostSiblings) stack_chain(siblings);
    }
    size_t place = 0;
    expand_nodes(block_, [&](Node& node, std::vector<Node>& nodes) {
      std::ranges::move(inserted_[place++], std::back_inserter(nodes));
      nodes.push_back(std::move(node));
    });
  }

 private:
  bool is_constant(const Expr& load) const { return function_.values[load.id()].constant != nullptr; }
  ValueId result_of(size_t place) const { return block_.nodes[place].results[0]; }

  /// The first column axis of a contraction with weights; -1 for any other node.
  int column_of(const Node& node) const {
    const auto* op = node.as<Contract>();
    if (op == nullptr || op->rhs.kind() != ExprKind::Load || !is_constant(op->rhs)) return -1;
    if (constants_of(node).size() != 1 || uses_of(node).size() != 2) return -1;
    const auto column = std::ranges::find_if(
        op->axes, [&](const Expr& axis) { return depends_on(op->rhs, axis) && !depends_on(op->lhs, axis); });
    return column == op->axes.end() ? -1 : static_cast<int>(column - op->axes.begin());
  }

  /// The constants that a node reads, in order of appearance.
  std::vector<ValueId> constants_of(const Node& node) const {
    std::vector<ValueId> ids;
    for (const Expr& load : collect(element_exprs(node), ExprKind::Load)) {
      if (is_constant(load) && std::ranges::count(ids, load.id()) == 0) ids.push_back(static_cast<ValueId>(load.id()));
    }
    return ids;
  }

  /// Equal for nodes that differ only in the contents of their constants and in `source`.
  Hash likeness(const Node& node, ValueId source) const {
    const std::vector<ValueId> constants = constants_of(node);
    Exprs parts = extents_of(axes_of(node));
    std::ranges::copy(inner_axes_of(node), std::back_inserter(parts));
    parts.push_back(constant(function_.values[node.results[0]].type, 0));
    for (const ValueId id : constants)
      parts.insert(parts.end(), function_.values[id].shape.begin(), function_.values[id].shape.end());
    for (const Expr& value : element_exprs(node)) {
      parts.push_back(transform(value, ExprKind::Load, [&](const Expr& e) {
        const int64_t role = is_constant(e) ? -2 - (std::ranges::find(constants, e.id()) - constants.begin()) : e.id();
        return load(e.id() == source ? -1 : role, e.type(), e.position(), e.predicate());
      }));
    }
    Hash hash;
    for (const Expr& part : parts) hash = combine(hash, part.hash());
    return hash;
  }

  /// The siblings' epilogues, if each has one, of constants alone, and they are alike.
  std::optional<Siblings> next_link(const Siblings& siblings) {
    Siblings next;
    for (const size_t place : siblings) {
      const ValueId id = result_of(place);
      if (escapes_[id] || readers_[id].size() != 1) return std::nullopt;
      const Node& reader = block_.nodes[next.emplace_back(readers_[id][0])];
      if (!reader.is<Map>() || extents_of(axes_of(reader)) != function_.values[id].shape) return std::nullopt;
      const auto fits = [&](const Expr& e) { return is_constant(e) || e == load_of(function_, id, axes_of(reader)); };
      if (!std::ranges::all_of(collect(element_exprs(reader), ExprKind::Load), fits) ||
          likeness(reader, id) != likeness(block_.nodes[next[0]], result_of(siblings[0]))) {
        return std::nullopt;
      }
    }
    return next;
  }

  /// Whether a Map only scales a 16-bit tensor, for a product with no weights. Fused attention reads past such a one.
  bool scales_for_attention(const Node& map) {
    const Expr& element = map.as<Map>()->element;
    if (!is_half(element.type()) || !element.is(ScalarOp::Cast) || !element.operand(0).is(ScalarOp::Mul)) return false;
    const std::vector<size_t>& readers = readers_[map.results[0]];
    return std::ranges::any_of(element.operand(0).operands(), &Expr::is_constant) && readers.size() == 1 &&
           block_.nodes[readers[0]].is<Contract>() && constants_of(block_.nodes[readers[0]]).empty();
  }

  /// Whether a result would need a dispatch of its own once it is a slice: to copy it out, or for what is now an
  /// epilogue.
  bool needs_own_dispatch(ValueId id) {
    return escapes_[id] || std::ranges::any_of(readers_[id], [&](size_t place) {
             const Node& reader = block_.nodes[place];
             return reader.is<Map>() && !scales_for_attention(reader) &&
                    std::ranges::count(collect(element_exprs(reader), ExprKind::Load), id, &Expr::id) == 1;
           });
  }

  static Exprs with_item(std::span<const Expr> list, int place, const Expr& item) {
    Exprs longer(list.begin(), list.end());
    longer.insert(longer.begin() + place, item);
    return longer;
  }

  /// Constant number `which` of each sibling, along a new dimension before `dimension`.
  ValueId stack_constants(const Siblings& siblings, size_t which, int dimension) {
    const Value first = function_.values[constants_of(block_.nodes[siblings[0]])[which]];
    const std::span<const Expr> shape = first.shape;
    const Expr run = product(shape.subspan(dimension));
    const Exprs axes = make_axes(Exprs{product(shape.first(dimension)), siblings.size(), run});
    const Expr offset = axes[0] * run + axes[2];
    std::vector<ConstantPtr> sources;
    Expr element;
    for (const size_t place : siblings) {
      const Expr chosen = eq(axes[1], sources.size());
      const Expr part = load(std::ssize(sources), first.type, {&offset, 1}, chosen);
      element = element.defined() ? select(chosen, part, element) : part;
      sources.push_back(function_.values[constants_of(block_.nodes[place])[which]].constant);
    }
    const ValueId id = add_value(function_, first.type, with_item(first.shape, dimension, siblings.size()));
    function_.values[id].constant = Constant::derived(axes, element, std::move(sources));
    return id;
  }

  /// One node for all siblings, with a new axis before `column`. It reads `stacked` in place of `source`.
  Node stack(const Siblings& siblings, int column, ValueId source, ValueId stacked) {
    const Node& first = block_.nodes[siblings[0]];
    const Shape shape = with_item(extents_of(axes_of(first)), column, siblings.size());
    const Exprs axes = make_axes(shape);
    const Exprs inner = make_axes(extents_of(inner_axes_of(first)), std::ssize(shape));
    Node node{first.op, {add_value(function_, function_.values[first.results[0]].type, shape)}};
    if (auto* contract = node.as<Contract>()) {
      contract->axes = axes;
      contract->inner = inner;
    } else {
      node.as<Map>()->axes = axes;
    }
    for (const size_t place : siblings) merge_origins(node.origins, block_.nodes[place].origins);

    Exprs kept = axes;
    kept.erase(kept.begin() + column);
    ExprMap moved = make_substitution(axes_of(first), kept);
    moved.merge(make_substitution(inner_axes_of(first), inner));
    const std::vector<ValueId> constants = constants_of(first);
    change_element_exprs(node, [&](const Expr& value) {
      return transform(substitute(value, moved), ExprKind::Load, [&](const Expr& e) {
        if (e.id() == source) return load_of(function_, stacked, axes);
        if (!is_constant(e)) return e;
        // Stacked just outside the column, the two axes merge into one.
        const auto is_column = [&](const Expr& coordinate) { return depends_on(coordinate, kept[column]); };
        const auto dimension = static_cast<int>(std::ranges::find_if(e.position(), is_column) - e.position().begin());
        const ValueId id =
            stack_constants(siblings, std::ranges::find(constants, e.id()) - constants.begin(), dimension);
        return load_of(function_, id, with_item(e.position(), dimension, axes[column]), e.predicate());
      });
    });
    return node;
  }

  void stack_chain(const Siblings& contractions) {
    std::vector<Siblings> chain{contractions};
    while (auto next = next_link(chain.back())) chain.push_back(std::move(*next));
    if (std::ranges::any_of(chain.back(), [&](size_t place) { return needs_own_dispatch(result_of(place)); })) return;

    const int column = column_of(block_.nodes[contractions[0]]);
    ValueId source = -1;
    ValueId stacked = -1;
    for (const Siblings& link : chain) {
      // An epilogue may use symbols that are defined after the contractions.
      stacked = inserted_[std::ranges::min(link)].emplace_back(stack(link, column, source, stacked)).results[0];
      source = result_of(link[0]);
    }
    for (size_t i = 0; i < contractions.size(); ++i) {
      Node& last = block_.nodes[chain.back()[i]];
      last = make_map(function_, last.results[0], {}, [&](const Exprs& position) {
        return load_of(function_, stacked, with_item(position, column, i));
      });
    }
  }

  Function& function_;
  Block& block_;
  const std::vector<bool>& escapes_;
  std::unordered_map<ValueId, std::vector<size_t>> readers_;
  /// New nodes, by the place they go before.
  std::unordered_map<size_t, std::vector<Node>> inserted_;
};

}  // namespace

void stack_siblings(Function& function, int64_t least_even_sum) {
  const std::vector<bool> escapes = find_escaping_uses(function);
  for_each_block(function.body, [&](Block& block) { Stacker(function, block, escapes).run(); });
  inline_views_and_fold(function, least_even_sum);
}

}  // namespace isorun::compiler::passes
