#include "compiler/import/onnx/graph_lowering.h"

#include <algorithm>

#include "compiler/import/common/limits.h"
#include "compiler/import/generation/generate_entry.h"
#include "compiler/import/onnx/alternatives.h"
#include "compiler/import/onnx/text_inputs.h"

namespace isorun::compiler::import::onnx {
namespace {

constexpr int kMostCases = 256;

void bind_outputs(const Node& node, Values values, Scope& scope) {
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= values.size() || std::holds_alternative<Omitted>(values[i])) {
      throw RefusedNode(node, isorun::format("it has no output {} (\"{}\")", i, node.outputs[i]));
    }
    scope.values.insert_or_assign(node.outputs[i], std::move(values[i]));
  }
}

/// An output in one rank, though a run could choose it. The usual one is the declared one, or else the first.
Value settle_output(Builder& b, RankChoices& ranks, const Value& value, const ValueInfo& declared) {
  const auto* cases = std::get_if<Cases>(&value);
  if (cases == nullptr) return value;
  const std::vector<Case>& list = *cases->list;
  const auto has_declared_rank = [&](const Case& one) {
    return declared.type.shape && rank_of(one.value) == std::ssize(*declared.type.shape);
  };
  const auto found = std::ranges::find_if(list, has_declared_rank);
  std::optional<int> rank = rank_of((found != list.end() ? *found : list.front()).value);
  const std::optional<int> usual = rank;
  for (const Case& one : list) {
    Expr has_this_rank = boolean(false);
    for (const Case& other : list) {
      if (rank_of(other.value) == rank_of(one.value)) has_this_rank = has_this_rank | other.condition;
    }
    if (rank_of(one.value) != usual && ranks.decide(b, has_this_rank, false) == true) {
      rank = rank_of(one.value);
      break;
    }
  }
  const Value settled = settle(b, value, [&](const Value& one) {
    if (rank && rank_of(one).value_or(*rank) != *rank) {
      user_error("output \"{}\" would be {}, but has rank {}, which the values of the inputs cannot change",
                 declared.name, describe(one), *rank);
    }
  });
  if (std::holds_alternative<Cases>(settled)) {
    user_error("branches lead to results of different kinds or types: output \"{}\" is {}", declared.name,
               describe(settled));
  }
  return settled;
}

void keep_last_rows(Builder& b, const DecoderStep& step, Value& value) {
  const auto* rows = std::get_if<Tensor>(&value);
  if (rows != nullptr && rows->rank() == 3) value = step.last_rows(b, *rows);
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
  const int64_t imported = own > 0 ? own : version_of(model.opsets, domain);
  // Tools that add ONNX Runtime's operators often forget the import, and the domain has only ever had one version.
  return imported == 0 && domain == "com.microsoft" ? 1 : imported;
}

int64_t GraphLowering::opset(const Scope& scope, std::string_view domain) const {
  return opset_in(model_, scope.function, domain);
}

const DecoderStep* GraphLowering::fixed_cache_step() const {
  return step_ != nullptr && step_->has_fixed_cache ? step_ : nullptr;
}

Values GraphLowering::lower_main(const Values& arguments) {
  Values outputs = lower_graph({&model_.graph}, arguments);
  builder_.set_origin(-1, "");
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = settle_output(builder_, ranks_, outputs[i], model_.graph.outputs[i]);
  return outputs;
}

Values GraphLowering::lower_subgraph(const Graph& graph, const Scope& around, Values arguments) {
  if (arguments.size() > graph.inputs.size() || arguments.size() + graph.initializers.size() < graph.inputs.size()) {
    user_error("subgraph \"{}\" has {} inputs, but is given {}", graph.name, graph.inputs.size(), arguments.size());
  }
  return lower_graph({&graph, &around, around.function, around.call}, std::move(arguments));
}

Values GraphLowering::call(const Function& function, const NodeContext& caller) {
  if (caller.input_count() > function.body.inputs.size()) {
    user_error("the function has {} inputs, but is given {}", function.body.inputs.size(), caller.input_count());
  }
  return lower_graph({&function.body, nullptr, &function, &caller}, caller.values());
}

Values GraphLowering::lower_graph(Scope scope, Values arguments) {
  const Level level(depth_);
  const Graph& graph = *scope.graph;
  arguments.resize(graph.inputs.size());
  for (size_t i = 0; i < arguments.size(); ++i) scope.values[graph.inputs[i].name] = std::move(arguments[i]);
  for (const StoredTensor& initializer : graph.initializers) {
    Value& value = scope.values[initializer.name];
    if (std::holds_alternative<Omitted>(value)) value = make_constant(builder_, initializer);
  }
  for (const Node& node : graph.nodes) {
    if (&node == head_) keep_last_rows(builder_, *step_, scope.values[node.inputs[0]]);
    bind_outputs(node, lower_node(node, scope), scope);
  }
  Values results;
  for (const ValueInfo& output : graph.outputs) results.push_back(scope.find(output.name));
  return results;
}

Values GraphLowering::lower_node(const Node& node, Scope& scope) {
  count_lowered_node(lowered_nodes_);
  builder_.set_origin(node.origin, describe(node));
  try {
    Reads reads(node);
    NodeContext context(*this, scope, node, reads);
    const Operator* entry = Registry::built_in().find(node.domain, node.op_type, context.opset());
    if (!entry && !node.callee) user_error("this operator is not supported");
    int budget = kMostCases;
    Values outputs = node.callee ? call(*node.callee, context) : lower_cases(*entry, context, 0, budget);
    require_all_read(node, reads);
    return outputs;
  } catch (const NodeError&) {
    throw;
  } catch (const UserError& error) {
    throw RefusedNode(node, error.what());
  }
}

Values GraphLowering::lower_cases(const Operator& entry, NodeContext& node, size_t first, int& budget) {
  for (size_t i = first; i < node.input_count(); ++i) {
    if (!std::holds_alternative<Cases>(node.unread_values()[i])) continue;
    return for_each_case(node.builder, node.unread_values()[i], [&](const Value& one) {
      NodeContext fixed = node.with_input(i, one);
      return lower_cases(entry, fixed, i + 1, budget);
    });
  }
  if (--budget < 0) {
    throw LimitError(isorun::format(
        "{}: a run could choose the ranks of its inputs in more than {} ways; fix sizes with --dim or --shape",
        describe(node.node()), kMostCases));
  }
  return statistics_.lower(node, [&](NodeContext& given) { return lower_with_text(entry, given).values; });
}

}  // namespace isorun::compiler::import::onnx
