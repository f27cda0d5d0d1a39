#include "import/onnx/graph_lowering.h"
#include "import/onnx/registry.h"
#include "ops/control_flow.h"

namespace isorun::import::onnx {
namespace {

/// The two sides of a branch give values that cannot be joined, such as tensors of different ranks.
class Mismatch : public NodeError {
 public:
  using NodeError::NodeError;
};

using Side = FunctionRef<Values()>;

/// Widens the structure of `first` so that it can hold `second`.
void join_structures(const NodeContext& node, Values& first, const Values& second) {
  if (first.size() != second.size()) {
    throw Mismatch(
        isorun::format("{}: its branches give {} and {} results", describe(node.node()), first.size(), second.size()));
  }
  for (size_t i = 0; i < first.size(); ++i) {
    std::optional<Value> common = common_structure(first[i], second[i]);
    if (!common) {
      throw Mismatch(isorun::format("{}: its branches lead to results of different kinds, types or ranks: {} and {}",
                                    describe(node.node()), describe(first[i]), describe(second[i])));
    }
    first[i] = std::move(*common);
  }
}

/// Lowers a side that is known to be taken. If it throws, it leaves nothing behind.
Values lower_taken(Builder& b, Side side) {
  Values values;
  b.branch(boolean(true),
           [&] {
             values = side();
             return Tensors();
           },
           {});
  return values;
}

/// Lowers both sides. One that is ill-typed can never run, so it becomes a check that the other one is taken.
Values choose(NodeContext& node, const Expr& condition, Side then, Side otherwise) {
  Builder& b = node.builder;
  if (const std::optional<bool> known = b.decide(condition)) return lower_taken(b, *known ? then : otherwise);
  std::optional<Values> first;
  try {
    const Tensors results = b.branch(
        condition, [&] { return flatten(first.emplace(packed(b, then()))); },
        [&] {
          const Values second = packed(b, otherwise());
          join_structures(node, *first, second);
          return flatten(second);
        });
    return unflatten(*first, results);
  } catch (const LimitError&) {
    throw;
  } catch (const Mismatch&) {
    throw;
  } catch (const UserError& error) {
    b.check(first ? condition : !condition, std::string("this run takes a branch that is invalid: ") + error.what());
  }
  return lower_taken(b, first ? then : otherwise);
}

Outputs lower_if(NodeContext& node) {
  const Expr condition = ops::read_condition(node.builder, node.input(0));
  const auto lower_both = [&](Continuation next) {
    return choose(
        node, condition, [&] { return node.lower(node.graph("then_branch"), {}, next); },
        [&] { return node.lower(node.graph("else_branch"), {}, next); });
  };
  try {
    return lower_both({});
  } catch (const Mismatch&) {
    // What follows the node is lowered once for each side. Often only one of them is then valid.
    Outputs results = lower_both([&](Values outputs) { return node.lower_rest(std::move(outputs)); });
    results.ends_graph = true;
    return results;
  }
}

}  // namespace

void add_branch_operators(Registry& registry) { registry.add("If", 1, lower_if); }

}  // namespace isorun::import::onnx
