#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

constexpr int64_t kFewResults = 128;
constexpr int64_t kStepsInPart = 4096;

void split(Function& function, Node& node, std::vector<Node>& nodes) {
  Reduce& whole = *node.as<Reduce>();
  const Exprs inner = extents_of(whole.inner);
  const Expr steps = product(inner);
  Shape shape = extents_of(whole.axes);
  shape.push_back(ceil_div(steps, kStepsInPart));

  Node partial = node;
  Reduce& parts = *partial.as<Reduce>();
  parts.axes = make_axes(shape);
  parts.inner = {axis(std::ssize(shape), kStepsInPart)};
  const Expr step = parts.axes.back() * kStepsInPart + parts.inner[0];
  const Expr inside = lt(step, steps);
  for (size_t i = 0; i < node.results.size(); ++i) {
    const Expr value = substitute(whole.values[i], whole.inner, delinearize(step, inner));
    parts.values[i] = select(inside, predicated(value, inside), whole.init[i]);
    partial.results[i] = add_value(function, value.type(), shape);
    whole.values[i] = load_of(function, partial.results[i], parts.axes);
  }
  whole.inner = {parts.axes.back()};
  nodes.push_back(std::move(partial));
}

}  // namespace

void split_long_reductions(Function& function, int64_t least_steps) {
  for_each_block(function.body, [&](Block& block) {
    expand_nodes(block, [&](Node& node, std::vector<Node>& nodes) {
      if (node.is<Reduce>() && estimate(product(extents_of(inner_axes_of(node)))) >= least_steps &&
          estimate(product(extents_of(axes_of(node)))) < kFewResults) {
        split(function, node, nodes);
      }
      nodes.push_back(std::move(node));
    });
  });
}

}  // namespace isorun::compiler::passes
