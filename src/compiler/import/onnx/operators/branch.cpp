#include "compiler/import/onnx/alternatives.h"
#include "compiler/import/onnx/registry.h"
#include "compiler/ops/control_flow.h"

namespace isorun::compiler::import::onnx {
namespace {

Outputs lower_if(NodeContext& node) {
  const Expr condition = ops::read_condition(node.builder, node.input(0));
  const Graph* sides[] = {&node.graph("then_branch"), &node.graph("else_branch")};
  return choose(node.builder, {condition, !condition}, [&](size_t side) { return node.lower(*sides[side], {}); });
}

}  // namespace

void add_branch_operators(Registry& registry) { registry.add("If", 1, lower_if); }

}  // namespace isorun::compiler::import::onnx
