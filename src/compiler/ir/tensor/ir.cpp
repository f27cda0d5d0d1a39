#include "compiler/ir/tensor/ir.h"

#include <algorithm>
#include <array>

#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::tensor {
namespace {

template <typename NodeType>
void for_each_element_expr(NodeType& node, const auto& see) {
  for (auto* list : {&node.values, &node.init, &node.combine}) {
    for (auto& e : *list) see(e);
  }
  if (node.weight_scale.defined()) see(node.weight_scale);
  for (auto& write : node.writes) {
    for (auto& e : write.position) see(e);
    see(write.value);
    see(write.condition);
  }
}

void add_uses(const Node& node, std::vector<ValueId>& uses) {
  uses.insert(uses.end(), node.operands.begin(), node.operands.end());
  for (const Expr& load : collect(element_exprs(node), ExprKind::Load)) uses.push_back(static_cast<ValueId>(load.id()));
  for (const Block& block : node.blocks) {
    for (const Node& inner : block.nodes) add_uses(inner, uses);
    uses.insert(uses.end(), block.results.begin(), block.results.end());
  }
}

}  // namespace

std::string_view to_string(Op op) {
  constexpr std::array<std::string_view, 16> kNames = {
      "map",  "reduce", "contract", "scan",  "sort",          "scatter",        "serial",    "concat",
      "bind", "check",  "if",       "while", "read_variable", "write_variable", "host_call", "check_flag"};
  return kNames.at(static_cast<size_t>(op));
}

Exprs element_exprs(const Node& node) {
  Exprs exprs;
  for_each_element_expr(node, [&](const Expr& e) { exprs.push_back(e); });
  return exprs;
}

void change_element_exprs(Node& node, FunctionRef<Expr(const Expr&)> change) {
  for_each_element_expr(node, [&](Expr& e) { e = change(e); });
}

bool is_older_than(const Expr& e, int64_t first_symbol) {
  return std::ranges::all_of(collect(e, ExprKind::Symbol), [&](const Expr& s) { return s.id() < first_symbol; });
}

std::vector<ValueId> uses_of(const Node& node) {
  std::vector<ValueId> uses;
  add_uses(node, uses);
  std::ranges::sort(uses);
  uses.erase(std::unique(uses.begin(), uses.end()), uses.end());
  return uses;
}

}  // namespace isorun::compiler::tensor
