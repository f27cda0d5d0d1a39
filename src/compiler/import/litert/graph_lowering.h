#pragma once

#include "compiler/import/common/rank_choices.h"
#include "compiler/import/litert/node_context.h"
#include "compiler/import/litert/variables.h"

namespace isorun::compiler::import::litert {

/// Lowers the subgraphs that one specialization of an entry point runs. Each is inlined where it is called.
class GraphLowering {
 public:
  GraphLowering(const Model& model, Builder& builder, Variables& variables, RankChoices& rank_choices)
      : builder(builder), variables(variables), rank_choices(rank_choices), model_(model) {}

  Builder& builder;
  Variables& variables;
  RankChoices& rank_choices;

  const Model& model() const { return model_; }
  const Subgraph& subgraph(int32_t number) const;

  /// The values of the tensors `wanted`, given those of the inputs of `graph`.
  Values lower(const Subgraph& graph, const Values& arguments, const std::vector<TensorIndex>& wanted);
  Values lower(const Subgraph& graph, const Values& arguments) { return lower(graph, arguments, graph.outputs); }

 private:
  /// `known` has a place for each tensor of `graph`.
  Value find(const Subgraph& graph, Values& known, TensorIndex index);
  void lower_node(const Subgraph& graph, const Node& node, Values& known);

  const Model& model_;
  int depth_ = 0;
  int64_t lowered_nodes_ = 0;
};

/// Throws the refusal of `info`, if it has one.
void require_usable(const TensorInfo& info);

}  // namespace isorun::compiler::import::litert
