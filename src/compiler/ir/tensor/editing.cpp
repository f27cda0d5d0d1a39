#include "compiler/ir/tensor/editing.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::tensor {
namespace {

void mark_escaping_uses(const Block& block, std::vector<bool>& escapes) {
  for (const ValueId id : block.results) escapes[id] = true;
  for (const Node& node : block.nodes) {
    for (const ValueId id : operands_of(node)) escapes[id] = true;
    for (const ValueId id : node.is<Bind>() ? uses_of(node) : std::vector<ValueId>()) escapes[id] = true;
    if (node.is<Map>() && node.as<Map>()->is_stored) escapes[node.results[0]] = true;
    for (const Block& inner : blocks_of(node)) mark_escaping_uses(inner, escapes);
  }
}

void add_flag_checks(const Block& block, std::unordered_map<ValueId, const CheckFlag*>& checks) {
  for (const Node& node : block.nodes) {
    if (const auto* check = node.as<CheckFlag>()) checks[check->flag] = check;
    for (const Block& inner : blocks_of(node)) add_flag_checks(inner, checks);
  }
}

}  // namespace

void for_each_block(Block& block, FunctionRef<void(Block&)> see) {
  see(block);
  for (Node& node : block.nodes) {
    for (Block& inner : blocks_of(node)) for_each_block(inner, see);
  }
}

void expand_nodes(Block& block, FunctionRef<void(Node&, std::vector<Node>&)> expand) {
  std::vector<Node> nodes;
  for (Node& node : block.nodes) expand(node, nodes);
  block.nodes = std::move(nodes);
}

ValueId add_value(Function& function, DType type, Shape shape) {
  function.values.push_back({type, std::move(shape)});
  return static_cast<ValueId>(function.values.size()) - 1;
}

Node make_map(const Function& function, ValueId result, std::vector<int> origins,
              FunctionRef<Expr(const Exprs&)> element) {
  const Exprs axes = make_axes(function.values[result].shape);
  return {Map{axes, element(axes)}, {result}, std::move(origins)};
}

Expr load_of(const Function& function, ValueId id, const Exprs& position, const Expr& predicate) {
  return load(id, function.values[id].type, position, predicate);
}

Expr element_of(const Map& map, const Expr& load) {
  return predicated(substitute(map.element, map.axes, load.position()), load.predicate());
}

ConstantPtr constant_over(const Function& function, const Exprs& axes, const Expr& element) {
  if (product(extents_of(axes)).as_int().value_or(-1) < 0 || element.contains(ExprKind::Symbol)) {
    return nullptr;
  }
  const std::vector<ValueId> ids = uses_of(element);
  std::vector<ConstantPtr> sources;
  for (const ValueId id : ids) {
    if (!sources.emplace_back(function.values[id].constant)) return nullptr;
  }
  const Expr flat = transform(element, ExprKind::Load, [&](const Expr& e) {
    const Expr offset = linearize(e.position(), function.values[e.id()].shape);
    return load(std::ranges::lower_bound(ids, e.id()) - ids.begin(), e.type(), {&offset, 1}, e.predicate());
  });
  return Constant::derived(axes, flat, std::move(sources));
}

void merge_origins(std::vector<int>& origins, const std::vector<int>& more) {
  std::vector<int> merged;
  std::ranges::set_union(origins, more, std::back_inserter(merged));
  origins = std::move(merged);
}

std::vector<bool> find_escaping_uses(const Function& function) {
  std::vector<bool> escapes(function.values.size());
  mark_escaping_uses(function.body, escapes);
  return escapes;
}

std::unordered_map<ValueId, const CheckFlag*> find_flag_checks(const Function& function) {
  std::unordered_map<ValueId, const CheckFlag*> checks;
  add_flag_checks(function.body, checks);
  return checks;
}

}  // namespace isorun::compiler::tensor
