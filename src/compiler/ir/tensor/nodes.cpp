#include "compiler/ir/tensor/nodes.h"

#include <algorithm>

#include "base/overloaded.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::tensor {
namespace {

void for_each_element_expr(Node& node, FunctionRef<void(Expr&)> see) {
  const auto each = [&](auto&... fields) {
    const Overloaded field{[&](Expr& e) {
                             if (e.defined()) see(e);
                           },
                           [&](Exprs& list) { std::ranges::for_each(list, see); }};
    (field(fields), ...);
  };
  std::visit(
      Overloaded{[&](Map& op) { each(op.element); }, [&](Reduce& op) { each(op.values, op.init, op.combine); },
                 [&](Contract& op) { each(op.lhs, op.rhs, op.hints.weight_scale); },
                 [&](Scan& op) { each(op.values, op.init, op.combine); }, [&](Sort& op) { each(op.values, op.before); },
                 [&](Scatter& op) { each(op.combine, op.update.position, op.update.value, op.update.condition); },
                 [&](Serial& op) {
                   for (Write& write : op.writes) each(write.position, write.value, write.condition);
                 },
                 [&](Grow& op) { each(op.element); }, [&](Bind& op) { each(op.values); },
                 [&](Check& op) { each(op.shown); }, [&](CheckFlag& op) { each(op.shown); },
                 [&](While& op) { each(op.initial_sizes); }, [](auto&) {}},
      node.op);
}

/// The readers below share the walks of the writers.
Node& unconst(const Node& node) { return const_cast<Node&>(node); }

void add_loads(std::span<const Expr> exprs, std::vector<ValueId>& uses) {
  for (const Expr& load : collect(exprs, ExprKind::Load)) uses.push_back(static_cast<ValueId>(load.id()));
}

void add_uses(const Block& block, std::vector<ValueId>& uses);

void add_uses(const Node& node, std::vector<ValueId>& uses) {
  std::ranges::copy(operands_of(node), std::back_inserter(uses));
  add_loads(element_exprs(node), uses);
  for (const Block& block : blocks_of(node)) add_uses(block, uses);
}

void add_uses(const Block& block, std::vector<ValueId>& uses) {
  for (const Node& node : block.nodes) add_uses(node, uses);
  uses.insert(uses.end(), block.results.begin(), block.results.end());
}

void add_uses(const Expr& element, std::vector<ValueId>& uses) { add_loads({&element, 1}, uses); }

std::vector<ValueId> distinct_uses(const auto& user) {
  std::vector<ValueId> uses;
  add_uses(user, uses);
  std::ranges::sort(uses);
  uses.erase(std::unique(uses.begin(), uses.end()), uses.end());
  return uses;
}

}  // namespace

Block::Block() = default;
Block::Block(const Block&) = default;
Block::Block(Block&&) noexcept = default;
Block& Block::operator=(const Block&) = default;
Block& Block::operator=(Block&&) noexcept = default;
Block::~Block() = default;

std::string_view name_of(const Node& node) {
  return std::visit([](const auto& op) { return op.kName; }, node.op);
}

Exprs axes_of(const Node& node) {
  return std::visit(
      [](const auto& op) -> Exprs {
        if constexpr (requires { op.axes; }) return op.axes;
        return {};
      },
      node.op);
}

Exprs inner_axes_of(const Node& node) {
  return std::visit(
      [](const auto& op) -> Exprs {
        if constexpr (requires { op.inner; }) return op.inner;
        if constexpr (requires { op.along; }) return {op.along};
        return {};
      },
      node.op);
}

std::span<ValueId> operands_of(Node& node) {
  using Ids = std::span<ValueId>;
  return std::visit(
      Overloaded{[](Scatter& op) { return Ids(&op.base, 1); }, [](Serial& op) { return Ids(op.initial); },
                 [](Concat& op) { return Ids(op.parts); }, [](Grow& op) { return Ids(&op.base, 1); },
                 [](CheckFlag& op) { return Ids(&op.flag, 1); }, [](While& op) { return Ids(op.initial); },
                 [](WriteVariable& op) { return Ids(&op.value, 1); }, [](HostCall& op) { return Ids(op.arguments); },
                 [](auto&) { return Ids(); }},
      node.op);
}

std::span<const ValueId> operands_of(const Node& node) { return operands_of(unconst(node)); }

std::span<const Expr> symbols_of(const Node& node) {
  return std::visit(
      [](const auto& op) -> std::span<const Expr> {
        if constexpr (requires { op.symbols; }) return op.symbols;
        return {};
      },
      node.op);
}

Expr condition_of(const Node& node) {
  return std::visit(
      [](const auto& op) -> Expr {
        if constexpr (requires { op.condition; }) return op.condition;
        return {};
      },
      node.op);
}

std::span<Block> blocks_of(Node& node) {
  if (If* branch = node.as<If>()) return branch->sides;
  if (While* loop = node.as<While>()) return {&loop->body, 1};
  return {};
}

std::span<const Block> blocks_of(const Node& node) { return blocks_of(unconst(node)); }

Exprs element_exprs(const Node& node) {
  Exprs exprs;
  for_each_element_expr(unconst(node), [&](Expr& e) { exprs.push_back(e); });
  return exprs;
}

void change_element_exprs(Node& node, FunctionRef<Expr(const Expr&)> change) {
  for_each_element_expr(node, [&](Expr& e) { e = change(e); });
}

std::vector<ValueId> uses_of(const Node& node) { return distinct_uses(node); }
std::vector<ValueId> uses_of(const Block& block) { return distinct_uses(block); }
std::vector<ValueId> uses_of(const Expr& element) { return distinct_uses(element); }

bool is_older_than(const Expr& e, int64_t first_symbol) {
  return std::ranges::all_of(collect(e, ExprKind::Symbol), [&](const Expr& s) { return s.id() < first_symbol; });
}

}  // namespace isorun::compiler::tensor
