#pragma once

#include <unordered_map>

#include "compiler/import/common/errors.h"
#include "compiler/import/onnx/half_statistics.h"
#include "compiler/import/onnx/registry.h"

namespace isorun::compiler::import::onnx {

struct RefusedNode : NodeError {
  RefusedNode(const Node& refused, const std::string& cause)
      : NodeError(describe(refused) + ": " + cause), node(refused.name), reason(cause) {}

  std::string node;
  std::string reason;
};

/// The names of one graph while it is lowered.
struct Scope {
  const Graph* graph = nullptr;
  /// The graph around this one; null for the main graph and for function bodies.
  const Scope* parent = nullptr;
  /// Inside a function: that, and the node that calls it.
  const Function* function = nullptr;
  const NodeContext* call = nullptr;
  std::unordered_map<std::string_view, Value> values;

  const Value& find(std::string_view name) const;
  /// The attribute of the present call, or its default.
  const Attribute* call_attribute(std::string_view name) const;
};

/// Lowers the sorted graphs of a model, node by node, into one function. Calls are inlined.
class GraphLowering {
 public:
  GraphLowering(const Model& model, Builder& builder, RankChoices& ranks)
      : model_(model), builder_(builder), ranks_(ranks) {}

  /// `arguments` has a value for each input; an omitted one takes its initializer. Where a run could
  /// choose the rank of an output, the function serves one rank.
  Values lower_main(const Values& arguments);
  Values lower_subgraph(const Graph& graph, const Scope& around, Values arguments);

  /// Makes this a step of generation. `head`, if not null, is a node of the main graph that then takes only the last
  /// token of each sequence, from its first input.
  void lower_for(const DecoderStep& step, const Node* head) {
    step_ = &step;
    head_ = head;
  }
  const DecoderStep* fixed_cache_step() const;

  Builder& builder() const { return builder_; }
  RankChoices& rank_choices() const { return ranks_; }
  int64_t opset(const Scope& scope, std::string_view domain) const;

 private:
  Values lower_graph(Scope scope, Values arguments);
  Values lower_node(const Node& node, Scope& scope);
  /// Lowers `node` for each combination of the cases of its inputs from `first` on. `budget` counts them down.
  Values lower_cases(const Operator& entry, NodeContext& node, size_t first, int& budget);
  Values call(const Function& function, const NodeContext& caller);

  const Model& model_;
  Builder& builder_;
  RankChoices& ranks_;
  const DecoderStep* step_ = nullptr;
  const Node* head_ = nullptr;
  HalfStatistics statistics_;
  int depth_ = 0;
  int64_t lowered_nodes_ = 0;
};

/// The version of `domain` for a node in `function`, or in the main graph if that is null; 0 if it is not imported.
int64_t opset_in(const Model& model, const Function* function, std::string_view domain);

}  // namespace isorun::compiler::import::onnx
