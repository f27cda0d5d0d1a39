#include "import/onnx/alternatives.h"
#include "import/onnx/registry.h"
#include "ops/control_flow.h"

namespace isorun::import::onnx {
namespace {

Outputs lower_if(NodeContext& node) {
  const Expr condition = ops::read_condition(node.builder, node.input(0));
  return lower_alternatives(node, [&](Continuation next) {
    return choose(
        node, condition, [&] { return node.lower(node.graph("then_branch"), {}, next); },
        [&] { return node.lower(node.graph("else_branch"), {}, next); });
  });
}

}  // namespace

void add_branch_operators(Registry& registry) { registry.add("If", 1, lower_if); }

}  // namespace isorun::import::onnx
