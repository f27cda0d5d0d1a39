#include "import/onnx/alternatives.h"

namespace isorun::import::onnx {
namespace {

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

}  // namespace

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

Outputs lower_alternatives(NodeContext& node, FunctionRef<Values(Continuation)> lower) {
  try {
    return lower({});
  } catch (const Mismatch&) {
    Outputs results = lower([&](Values outputs) { return node.lower_rest(std::move(outputs)); });
    results.ends_graph = true;
    return results;
  }
}

}  // namespace isorun::import::onnx
