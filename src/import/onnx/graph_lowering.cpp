#include "import/onnx/graph_lowering.h"

#include "import/common/limits.h"
#include "import/onnx/alternatives.h"
#include "import/onnx/text_inputs.h"

namespace isorun::import::onnx {
namespace {

void bind_outputs(const Node& node, Values values, Scope& scope) {
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= values.size() || std::holds_alternative<Omitted>(values[i])) {
      throw NodeError(isorun::format("{}: it has no output {} (\"{}\")", describe(node), i, node.outputs[i]));
    }
    scope.values.insert_or_assign(node.outputs[i], std::move(values[i]));
  }
}

void require_declared_ranks(const Graph& graph, const Values& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto* tensor = std::get_if<Tensor>(&outputs[i]);
    const ValueInfo& declared = graph.outputs[i];
    if (tensor && declared.type.shape && std::ssize(*declared.type.shape) != tensor->rank()) {
      throw NodeError(isorun::format("output \"{}\" would be {}, but the model gives it rank {}", declared.name,
                                     describe(outputs[i]), declared.type.shape->size()));
    }
  }
}

}  // namespace

const Value& Scope::find(std::string_view name) const {
  for (const Scope* scope = this; scope; scope = scope->parent) {
    if (const auto found = scope->values.find(name); found != scope->values.end()) return found->second;
  }
  user_error("\"{}\" is not defined here", name);
}

const Attribute* Scope::call_attribute(std::string_view name) const {
  if (!call) user_error("it refers to attribute \"{}\" of a function, but is not inside one", name);
  if (const Attribute* given = call->find(name)) return given;
  for (const Attribute& fallback : function->defaults) {
    if (fallback.name == name) return &fallback;
  }
  return nullptr;
}

int64_t opset_in(const Model& model, const Function* function, std::string_view domain) {
  const int64_t own = function ? version_of(function->opsets, domain) : 0;
  return own > 0 ? own : version_of(model.opsets, domain);
}

int64_t GraphLowering::opset(const Scope& scope, std::string_view domain) const {
  return opset_in(model_, scope.function, domain);
}

Values GraphLowering::lower_main(const Values& arguments) {
  try {
    return lower_taken(builder_, [&] { return lower_graph({&model_.graph}, arguments, {}); });
  } catch (const Mismatch&) {
    return lower_graph({&model_.graph}, arguments, [&](Values outputs) {
      require_declared_ranks(model_.graph, outputs);
      return outputs;
    });
  }
}

Values GraphLowering::lower_subgraph(const Graph& graph, const Scope& around, Values arguments, Continuation next) {
  if (arguments.size() > graph.inputs.size() || arguments.size() + graph.initializers.size() < graph.inputs.size()) {
    user_error("subgraph \"{}\" has {} inputs, but is given {}", graph.name, graph.inputs.size(), arguments.size());
  }
  return lower_graph({&graph, &around, around.function, around.call}, std::move(arguments), next);
}

Values GraphLowering::call(const Function& function, const NodeContext& caller, Continuation next) {
  if (caller.input_count() > function.body.inputs.size()) {
    user_error("the function has {} inputs, but is given {}", function.body.inputs.size(), caller.input_count());
  }
  return lower_graph({&function.body, nullptr, &function, &caller}, caller.values(), next);
}

Values GraphLowering::lower_graph(Scope scope, Values arguments, Continuation next) {
  const Graph& graph = *scope.graph;
  arguments.resize(graph.inputs.size());
  for (size_t i = 0; i < arguments.size(); ++i) scope.values[graph.inputs[i].name] = std::move(arguments[i]);
  for (const StoredTensor& initializer : graph.initializers) {
    Value& value = scope.values[initializer.name];
    if (std::holds_alternative<Omitted>(value)) value = make_constant(builder_, initializer);
  }
  return lower_from(0, scope, next);
}

Values GraphLowering::lower_from(size_t first, Scope& scope, Continuation next) {
  const Level level(depth_);
  const std::vector<Node>& nodes = scope.graph->nodes;
  for (size_t i = first; i < nodes.size(); ++i) {
    Outputs outputs = lower_node(nodes[i], scope, [&](Values values) {
      bind_outputs(nodes[i], std::move(values), scope);
      return lower_from(i + 1, scope, next);
    });
    if (outputs.ends_graph) return std::move(outputs.values);
    bind_outputs(nodes[i], std::move(outputs.values), scope);
  }
  Values results;
  for (const ValueInfo& output : scope.graph->outputs) results.push_back(scope.find(output.name));
  return next ? next(std::move(results)) : results;
}

Outputs GraphLowering::lower_node(const Node& node, Scope& scope, Continuation rest) {
  count_lowered_node(lowered_nodes_);
  builder_.set_origin(node.origin, describe(node));
  try {
    NodeContext context(*this, scope, node, rest);
    if (const Function* function = model_.callee(node)) {
      return lower_alternatives(context, [&](Continuation next) {
        return lower_taken(builder_, [&] { return call(*function, context, next); });
      });
    }
    const Operator* entry = Registry::built_in().find(node.domain, node.op_type, context.opset());
    if (!entry) user_error("this operator is not supported");
    return lower_with_text(*entry, context);
  } catch (const NodeError&) {
    throw;
  } catch (const UserError& error) {
    throw NodeError(isorun::format("{}: {}", describe(node), error.what()));
  }
}

}  // namespace isorun::import::onnx
