#include <cmath>

#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

struct Scaled {
  Map unscaled;
  Expr scale;
  std::vector<int> origins;
};

/// Takes apart a Map that is one load times or over a constant. Only a moderate one counts: without it, the sum must
/// overflow or underflow hardly sooner than with it.
std::optional<Scaled> split_scale(const Node& node) {
  const Map& map = *node.as<Map>();
  const Expr& body = map.element;
  const bool divides = body.is(ScalarOp::Div);
  if (!(divides || body.is(ScalarOp::Mul)) || !is_float(body.type())) return std::nullopt;
  const size_t place = !divides && body.operand(0).is_constant() ? 0 : 1;
  const Expr& number = body.operand(place);
  const Expr& source = body.operand(1 - place);
  if (!number.is_constant() || source.kind() != ExprKind::Load) return std::nullopt;
  const double size = std::fabs(to_double(body.type(), number.bits()));
  if (!(size >= 1.0 / 64 && size <= 64) || collect(source, ExprKind::Load).size() != 1) return std::nullopt;
  return Scaled{{map.axes, source}, divides ? 1 / number : number, node.origins};
}

}  // namespace

void hoist_scales(Function& function) {
  for_each_block(function.body, [&](Block& block) {
    std::unordered_map<int64_t, Scaled> scaled;
    expand_nodes(block, [&](Node& node, std::vector<Node>& nodes) {
      if (const auto parts = node.is<Map>() ? split_scale(node) : std::nullopt) scaled[node.results[0]] = *parts;
      auto* contract = node.as<Contract>();
      if (contract == nullptr) return nodes.push_back(std::move(node));
      Expr scale;
      for (Expr* place : {&contract->lhs, &contract->rhs}) {
        Expr& operand = *place;
        const auto found = operand.kind() == ExprKind::Load ? scaled.find(operand.id()) : scaled.end();
        if (found == scaled.end() || operand.type() != function.values[node.results[0]].type) continue;
        operand = element_of(found->second.unscaled, operand);
        scale = scale.defined() ? scale * found->second.scale : found->second.scale;
        merge_origins(node.origins, found->second.origins);
      }
      if (!scale.defined()) {
        nodes.push_back(std::move(node));
        return;
      }
      const ValueId result = node.results[0];
      const ValueId sum = node.results[0] = add_value(function, scale.type(), function.values[result].shape);
      nodes.push_back(node);
      nodes.push_back(make_map(function, result, node.origins,
                               [&](const Exprs& at) { return load_of(function, sum, at) * scale; }));
    });
  });
}

}  // namespace isorun::compiler::passes
