#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

constexpr int64_t kFewResults = 128;
constexpr int64_t kStepsInPart = 4096;

void split(Function& function, Node& whole, std::vector<Node>& nodes) {
  const Exprs inner = extents_of(whole.inner);
  const Expr steps = product(inner);
  tensor::Shape shape = extents_of(whole.axes);
  shape.push_back(ceil_div(steps, kStepsInPart));

  Node parts = whole;
  parts.axes = make_axes(shape);
  parts.inner = {axis(std::ssize(shape), kStepsInPart)};
  const Expr step = parts.axes.back() * kStepsInPart + parts.inner[0];
  const Expr inside = lt(step, steps);
  for (size_t i = 0; i < whole.results.size(); ++i) {
    const Expr value = substitute(whole.values[i], whole.inner, delinearize(step, inner));
    parts.values[i] = select(inside, guard(value, inside), whole.init[i]);
    parts.results[i] = add_value(function, value.type(), shape);
    whole.values[i] = load_of(function, parts.results[i], parts.axes);
  }
  whole.inner = {parts.axes.back()};
  nodes.push_back(std::move(parts));
}

}  // namespace

void split_long_reductions(Function& function, int64_t least_steps) {
  for_each_block(function.body, [&](Block& block) {
    expand_nodes(block, [&](Node& node, std::vector<Node>& nodes) {
      if (node.op == Op::Reduce && estimate(product(extents_of(node.inner))) >= least_steps &&
          estimate(product(extents_of(node.axes))) < kFewResults) {
        split(function, node, nodes);
      }
      nodes.push_back(std::move(node));
    });
  });
}

}  // namespace isorun::compiler::passes
